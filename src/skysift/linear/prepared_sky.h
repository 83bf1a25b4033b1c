#pragma once

#include "skysift/linear/combine.h"
#include "skysift/sky/dipoles.h"
#include "skysift/sky/estimate.h"

namespace skysift {

/// A sky that has been brought to the point where weights act. It fits nothing.
class PreparedSky {
 public:
  /// Prepares a sky as `choices` say, and fills in those that gathering makes. Its beam and the
  /// options' domain must be settled.
  PreparedSky(Sky sky, const IlcOptions& options, Preparation& choices);

  /// Prepares a sky just as a solution's own was, with the templates of its sources. Refuses one
  /// that the solution does not suit.
  PreparedSky(Sky sky, const Solution& solution);

  PreparedSky(const PreparedSky&) = delete;
  PreparedSky& operator=(const PreparedSky&) = delete;

  /// The sky's description, on the grid that it is worked on; its maps have gone into the stacks.
  const Sky& sky() const { return sky_; }
  const Json& instrument() const { return instrument_; }
  const Plan& plan() const { return plan_; }
  const Regions& regions() const { return regions_; }
  const Dipoles& dipoles() const { return dipoles_; }

  /// The stacks of T, or of E and B; and the one of the field asked for.
  const std::vector<Stack>& stacks() const { return stacks_; }
  const Stack& stack() const { return stacks_[wanted()]; }
  int wanted() const { return plan_.options.field == Field::kB ? 1 : 0; }

  /// The fields that the estimate is made of.
  std::vector<int> fields() const;

  BandCache& bands(int field);

  void replace_cut_modes(const std::array<std::optional<CutModes>, 2>& by_field);

  /// Adds signal-free maps of the field as further channels, whose weights are about `scale`.
  void add_templates(std::vector<Modes> templates, double scale);

  /// Subtracts signal-free modes from each of the sky's own channels.
  void subtract(int field, const std::vector<Modes>& modes);

  /// Adds a network's estimate of the field as the last channel, whose weight is the guard.
  /// `pixels` are needed if the stack has them. `weights` are its linear ones on the largest
  /// scales. A bare correction has none, and holds no signal.
  void add_network(Modes modes, Pixels pixels, std::optional<Vector> weights = {});

  /// Drops the channels that were added, and takes other deprojections.
  void replan(const IlcOptions& options);

  /// Makes ready for another solution that was fitted to the same sky with other deprojections.
  void adopt(const Solution& solution);

  /// The linear map itself: the estimate that a solution makes of this sky.
  Estimate apply(const Solution& solution);

  /// Crops a map on the stacks' grid to the output's, with NaN where there is no answer.
  Map publish(Map map) const;

 private:
  void build(const IlcOptions& options, Preparation& choices);
  void add_sources(const Solution& solution);
  void restore_dipoles(Map& map, const Solution& solution) const;

  Sky sky_;
  GridPtr output_;
  Json instrument_;
  Dipoles dipoles_;
  std::vector<Stack> stacks_;
  Plan plan_;
  Regions regions_;
  int lowest_ = 0;  // multipole whose weights may vary over the sky
  std::array<std::optional<BandCache>, 2> bands_;
};

}  // namespace skysift
