#include "skysift/simulate/splits.h"

namespace skysift {
namespace {

/// The same instrument, looking at nothing.
Simulation noise_alone(Simulation simulation) {
  simulation.splits = 0;
  simulation.components.clear();
  simulation.templates.clear();
  simulation.cmb_map = simulation.y_map = {};
  simulation.signal_in_channels = false;
  for (SimulatedChannel& channel : simulation.channels) channel.foregrounds = {};
  return simulation;
}

/// Turns n draws of a map's noise into its splits. The mean of Gaussian draws is independent of
/// their departures from it, so the map's own noise can take the mean's place.
void spread_about(const Stokes& maps, std::vector<Stokes>& draws) {
  const auto n = static_cast<float>(draws.size());
  for (const auto plane : {&Stokes::t, &Stokes::q, &Stokes::u}) {
    if ((maps.*plane).empty()) continue;
    Eigen::ArrayXf mean = Eigen::ArrayXf::Zero(std::ssize((maps.*plane).values));
    for (const Stokes& draw : draws) mean += array((draw.*plane).values) / n;
    for (Stokes& draw : draws) {
      Map split = (draw.*plane).take();
      array(split) = array((maps.*plane).values) + std::sqrt(n) * (array(split) - mean);
      draw.*plane = Pixels(std::move(split));
    }
  }
}

}  // namespace

void add_splits(const Simulation& simulation, Sky& sky) {
  Simulation noise = noise_alone(simulation);
  for (noise.noise_draw = 1; noise.noise_draw <= simulation.splits; ++noise.noise_draw) {
    Sky draw = simulate_sphere(noise).sky;
    for (size_t i = 0; i < sky.channels.size(); ++i)
      sky.channels[i].splits.push_back(std::move(draw.channels[i].maps));
  }
  for (Channel& channel : sky.channels) spread_about(channel.maps, channel.splits);
}

}  // namespace skysift
