#include "skysift/jobs/learn/training_skies.h"
#include "skysift/learn/clean.h"
#include "skysift/python/convert.h"

// Apart from _core, so that only a program that trains or cleans loads LibTorch.
NB_MODULE(_learn, module) {
  using namespace skysift;
  using namespace skysift::python;
  module.def(
      "train_on_patches",
      [](const PatchSet& set, const Json& signal, const Json& options) {
        return train_for_set(set, IlcOptions::from_json(signal), TrainOptions::from_json(options))
            .to_record();
      },
      WithoutGil());
  module.def(
      "train_for_sky",
      [](const Sky& sky, const Json& signal, const Json& options) {
        return train_for_sky(sky, IlcOptions::from_json(signal), TrainOptions::from_json(options))
            .to_record();
      },
      WithoutGil());
  using Linear = std::function<Estimate(Sky)>;
  nb::class_<Linear>(module, "Linearized")
      .def("apply", [](const Linear& self, const Sky& sky) { return self(sky); }, WithoutGil());
  nb::class_<Pooled>(module, "Pooled").def(nb::init<>());
  nb::class_<Pooling>(module, "Pooling").def("of_patch", &Pooling::of_patch);
  nb::class_<Cleaner>(module, "Cleaner")
      .def("pool", &Cleaner::pool, WithoutGil())
      .def("linearized", &Cleaner::linearized, nb::keep_alive<0, 1>(), WithoutGil())
      .def(
          "__init__",
          [](Cleaner* self, const Record& model, const std::string& device) {
            new (self) Cleaner(Model::from_record(model), device);
          },
          WithoutGil())
      .def(
          "__call__",
          [](const Cleaner& self, const Sky& sky, bool scalar, const Record* saved, const Sky* data,
             const Pooled* pooled) {
            Cleaning result =
                self(sky, scalar, saved, data, pooled == nullptr ? Pooled() : *pooled);
            return std::pair(std::move(result.estimate), std::move(result.solution));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), WithoutGil());
}
