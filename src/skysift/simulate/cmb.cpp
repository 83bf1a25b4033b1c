#include "skysift/simulate/cmb.h"

namespace skysift {
namespace {

/// C_ell as a function, from a table's column of D_ell.
auto power_in(const std::vector<CmbRow>& table, int column) {
  std::vector<double> ells;
  std::vector<double> power;
  for (const CmbRow& row : table.empty() ? shipped_table() : table) {
    ells.push_back(row[0]);
    power.push_back(row[column]);
  }
  return [=](double ell) {
    const bool covered = ell >= std::max(2.0, ells.front()) && ell <= ells.back();
    return covered ? interpolate(ells, power, ell) * unit_power(ell) : 0;
  };
}

Filter column_of(const Canvas& canvas, const std::vector<CmbRow>& table, int column) {
  return canvas.tabulate(power_in(table, column));
}

}  // namespace

const std::vector<CmbRow>& shipped_table() {
  static const std::vector<CmbRow> kTable = {
#include "skysift/simulate/cmb_spectra.inc"
  };
  return kTable;
}

std::vector<Window> shipped_spectra(bool polarized, double r) {
  const auto spectrum = [](int scalar_column, int tensor_column, double ratio) {
    const auto scalar = power_in(shipped_table(), scalar_column);
    const auto tensor = power_in(shipped_table(), tensor_column);
    Window power;
    for (int ell = 0; ell <= shipped_table().back()[0]; ++ell)
      power.push_back(scalar(ell) + ratio * tensor(ell));
    return power;
  };
  if (!polarized) return {spectrum(1, 1, 0)};
  return {spectrum(2, 5, r), spectrum(3, 6, r)};
}

Cmb::Cmb(const Canvas& canvas, const std::vector<CmbRow>& table)
    : tt_(column_of(canvas, table, 1)),
      ee_(column_of(canvas, table, 2)),
      bb_(column_of(canvas, table, 3)),
      te_(column_of(canvas, table, 4)),
      tensor_ee_(column_of(canvas, table, 5)),
      tensor_bb_(column_of(canvas, table, 6)) {}

Planes Cmb::draw(const Scene& scene) const {
  const Canvas& canvas = scene.canvas;
  const Random random = scene.random.stream("cmb");
  Modes t = canvas.gaussian(tt_, random.stream("t"));
  if (!scene.polarized) return listed(std::move(t));
  const float r = scene["cmb.r"];
  const Filter e_per_t = (tt_ > 0).select(te_ / tt_, 0.0F);
  Modes e = canvas.gaussian((ee_ - e_per_t * te_).max(0.0F) + r * tensor_ee_, random.stream("e"));
  canvas.add_filtered(e, t, e_per_t);
  return listed(std::move(e),
                canvas.gaussian(scene["cmb.lensing"] * bb_ + r * tensor_bb_, random.stream("b")));
}

double shipped_temperature_power(double ell) {
  const auto row =
      std::ranges::find_if(shipped_table(), [&](const CmbRow& r) { return r[0] >= ell; });
  return row == shipped_table().end() ? 0 : (*row)[1] * unit_power(ell);
}

Modes draw_ksz(const Scene& scene) {
  // D_ell is nearly flat at arcminutes, and falls on scales where flows cancel along the sight
  // line.
  constexpr float kPivot = 3000;
  constexpr float kTurnover = 600;
  const Filter& ell = scene.canvas.ell();
  const Filter shape = ell / (ell + kTurnover) * (1 + kTurnover / kPivot);
  return scene.canvas.gaussian(scene.canvas.power_law(scene["ksz.power"], kPivot, -2) * shape,
                               scene.random.stream("ksz"));
}

}  // namespace skysift
