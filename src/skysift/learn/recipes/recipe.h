#pragma once

#include "skysift/learn/example.h"
#include "skysift/linear/prepared_sky.h"

namespace skysift {

/// Each band's covariance in one training patch, with and without its signal.
struct Seen {
  std::vector<Sample> data;
  std::vector<Sample> foregrounds;
};

/// Which network a recipe has, and how that is trained.
struct Regimen {
  bool unet = false;  ///< or else the small network that predicts weights
  int width = 0;
  int depth = 0;
  int batch = 0;
  int crop = 0;
  bool relative_loss = true;  ///< each patch counts alike, however bright
};

/// The steps in which recipes differ. A recipe has no state; all that it learns is in the Model.
class RecipeSteps {
 public:
  virtual ~RecipeSteps() = default;

  virtual Regimen regimen(const Model& model) const = 0;

  /// Fills in all of a model that comes before its network. `tile` is any one of those `seen`.
  virtual void summarise(Model& model, const Tile& tile, std::vector<Seen> seen) const = 0;

  /// `weights` are the whole sky's, if the recipe is not guarded. Without them the tile is the sky.
  virtual Calibration calibrate(const Model& model, const Tile& tile,
                                const Vector& weights) const = 0;

  virtual NetworkInput input(const Model& model, const Tile& tile,
                             const Calibration& calibration) const = 0;

  /// What the network is to predict.
  virtual Modes target(const Model& model, const Known& known,
                       const Calibration& calibration) const;

  /// Turns what it predicted into the tile's correction. `tiled` says that there are other tiles.
  virtual void complete(Map& /*prediction*/, const Model& /*model*/, const Tile& /*tile*/,
                        const Calibration& /*calibration*/, bool /*tiled*/) const {}

  /// A guarded recipe offers its correction to the ILC, whose fit decides how much to take. Any
  /// other corrects the textbook ILC's map.
  virtual bool guarded() const = 0;
  virtual void offer(PreparedSky& /*sky*/, const Model& /*model*/, const Map& /*correction*/,
                     bool /*tiled*/) const {}
  virtual void correct(Map& /*estimate*/, const Map& /*correction*/) const {}
};

const RecipeSteps& recipe_of(const Model& model);

}  // namespace skysift
