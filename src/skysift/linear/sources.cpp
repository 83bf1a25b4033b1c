#include "skysift/linear/sources.h"

#include "skysift/linear/combine.h"

namespace skysift {

std::vector<Map> Sources::white_maps(const Stack& stack, const Bands& bands) const {
  const Index channels = stack.size();
  if (filters.rows() % channels != 0 || filters.cols() != count(bands))
    refuse("the saved sources are for another sky");
  const int lmax = stack.basis->lmax;
  Matrix shares = Matrix::Zero(count(bands), lmax + 1);
  for (int j = 0; j < count(bands); ++j)
    shares.row(j).head(count(bands[j])) = Vector::Map(bands[j].data(), count(bands[j])).cwiseAbs2();
  std::vector<Modes> modes;
  for (Index first = 0; first < filters.rows(); first += channels)
    modes.push_back(combine_multipoles(stack, filters.middleRows(first, channels) * shares));
  return stack.grid->synthesise(Spin::kZero, views(modes), *stack.basis, all_pass(lmax));
}

std::vector<Modes> Sources::templates(const Stack& stack, std::vector<Map> white) const {
  if (std::ssize(gate) != stack.grid->size()) refuse("the saved sources are for another sky");
  parallel_for(count(white), [&](Index i) { array(white[i]) *= array(MapView(gate)); });
  return stack.grid->analyse(Spin::kZero, views(white), *stack.basis, all_pass(stack.basis->lmax));
}

void Sources::store(Record& record) const {
  std::vector<double> pixels;  // few are lit, so they are listed: index, value
  for (size_t i = 0; i < gate.size(); ++i) {
    if (gate[i] > 0) pixels.insert(pixels.end(), {static_cast<double>(i), gate[i]});
  }
  record.header["source_pixels"] = gate.size();
  record.put("source_gate", Matrix::Map(pixels.data(), 2, count(pixels) / 2));
  record.put("source_filters", filters);
  record.header["source_scale"] = scale;
}

std::optional<Sources> Sources::from_record(const Record& record) {
  if (!record.header.contains("source_pixels")) return std::nullopt;
  Sources sources{record.matrix("source_filters", -1),
                  Map(record.header["source_pixels"].get<size_t>()),
                  record.header.at("source_scale")};
  const Matrix pixels = record.matrix("source_gate", 2);
  for (const auto& pixel : pixels.colwise())
    sources.gate.at(static_cast<size_t>(pixel[0])) = static_cast<float>(pixel[1]);
  return sources;
}

}  // namespace skysift
