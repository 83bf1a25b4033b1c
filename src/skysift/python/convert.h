#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "skysift/io/output.h"
#include "skysift/sky/sky.h"

namespace nanobind::detail {

/// Json is Python's dicts and lists. NumPy's scalars and arrays go in through their `tolist`.
template <>
struct type_caster<skysift::Json> {
  NB_TYPE_CASTER(skysift::Json, const_name("object"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      const object plain = module_::import_("operator").attr("methodcaller")("tolist");
      const str text(module_::import_("json").attr("dumps")(source, arg("default") = plain,
                                                            arg("allow_nan") = false));
      value = skysift::Json::parse(text.c_str());
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(const skysift::Json& json, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    return module_::import_("json").attr("loads")(skysift::to_text(json)).release();
  }
};

/// Pixels are a flat float32 array, shared in both directions. Empty ones are None.
template <>
struct type_caster<skysift::Pixels> {
  NB_TYPE_CASTER(skysift::Pixels, const_name("numpy.ndarray | None"))
  using Floats = ndarray<numpy, const float, ndim<1>, c_contig, device::cpu>;

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    Floats floats;
    if (source.is_none()) return true;
    if (!try_cast(source, floats, false)) return false;
    value = {{floats.data(), floats.size()}, std::make_shared<Floats>(floats)};
    return true;
  }

  static handle from_cpp(const skysift::Pixels& pixels, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    if (pixels.empty()) return none().release();
    const capsule owner(new skysift::Pixels(pixels),
                        [](void* held) noexcept { delete static_cast<skysift::Pixels*>(held); });
    return Floats(pixels.values.data(), {pixels.values.size()}, owner).cast().release();
  }
};

}  // namespace nanobind::detail

namespace skysift::python {

namespace nb = nanobind;

/// Lets other Python threads run during a call.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

}  // namespace skysift::python
