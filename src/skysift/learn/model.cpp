#include "skysift/learn/model.h"

namespace skysift {

Matrix Model::axes_in(int band) const {
  if (!matched()) return axes;
  const Index bands = options.prior->ell.size();
  const Index maps = axes.cols() / bands;
  return axes.middleCols(std::min<Index>(band, bands - 1) * maps, maps);
}

Record Model::to_record() const {
  Record record;
  record.header = {{"recipe", name_of(recipe)},
                   {"width", width},
                   {"depth", depth},
                   {"options", options.to_json()},
                   {"instrument", instrument},
                   {"tile_side", tile_side},
                   {"tile_pixel_arcmin", tile_pixel_arcmin},
                   {"polarized", polarized},
                   {"temperature", temperature},
                   {"hits", hits},
                   {"reach", reach},
                   {"faded", faded},
                   {"profile", profile},
                   {"edges", edges},
                   {"residual_scale", residual_scale},
                   {"training", training}};
  record.put("whitening", whitening);
  if (recipe == Recipe::kDefault) {
    options.prior->store(record);
    record.put("axes", axes);
    record.put("context", context);
  }
  record.floats = tensors;
  return record;
}

Model Model::from_record(const Record& record) {
  const Json& header = record.header;
  Model model;
  model.recipe = parse<Recipe>(header.at("recipe").get<std::string>());
  model.width = header.at("width");
  model.depth = header.at("depth");
  model.options = IlcOptions::from_json(header.at("options"));
  model.instrument = header.at("instrument");
  model.tile_side = header.at("tile_side");
  model.tile_pixel_arcmin = header.at("tile_pixel_arcmin");
  model.polarized = header.at("polarized");
  model.temperature = header.value("temperature", false);
  model.hits = header.value("hits", false);
  model.reach = header.value("reach", model.reach);
  model.faded = header.value("faded", false);
  model.profile = header.value("profile", model.profile);
  header.at("edges").get_to(model.edges);
  model.residual_scale = header.at("residual_scale");
  model.training = header.at("training");
  model.whitening = record.matrix("whitening", -1);
  if (model.recipe == Recipe::kDefault) {
    model.options.prior = WeightPrior::from_record(record);
    const Matrix& mean = model.options.prior->mean;
    if (model.matched() && count(model.profile) != mean.cols())
      refuse("the model's bands are damaged");
    model.axes = record.matrix("axes", mean.rows(),
                               model.whitening.rows() * (model.matched() ? mean.cols() : 1));
    model.context = record.matrix("context", -1, 2);
  }
  model.tensors = record.floats;
  return model;
}

}  // namespace skysift
