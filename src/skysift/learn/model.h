#pragma once

#include "skysift/core/record.h"
#include "skysift/linear/options.h"

namespace skysift {

enum class Recipe {
  kDefault,  ///< a network that predicts weights, between a learnt prior and a guard
  kPaper,    ///< McCarthy et al. 2024: a U-Net on the residual of the textbook ILC
  kDirect,   ///< a U-Net that sees the signal, and loses some; for comparison only
};

template <>
struct Spelling<Recipe> {
  static constexpr auto what = "recipe";
  static constexpr std::array names = {"default", "paper", "direct"};
};

/// A trained network, with all that is needed to use it and to know where it is valid.
struct Model {
  Recipe recipe = Recipe::kDefault;
  int width = 0;
  int depth = 0;

  IlcOptions options;  ///< the target, field and deprojections, and the learnt prior
  Json instrument;     ///< as describe_instrument gives it

  int tile_side = 0;
  double tile_pixel_arcmin = 0;

  /// Whether the network sees the Q and U that its E or B maps came from.
  bool polarized = false;

  /// Whether it also looks at T beside them, and at a map of hits, on skies that have these.
  bool temperature = false;
  bool hits = false;

  /// For a noisy survey, the multipole to which each channel resolves the output's beam.
  std::vector<double> reach;
  bool follows_ilc() const { return !reach.empty(); }

  /// Whether channels fade out beyond that, as they do for such models from format version 3.
  bool faded = false;

  std::vector<double> edges;  ///< of the prior's bands
  Matrix axes;                ///< channels x signal-free maps, the brightest first

  /// With matched filters, `axes` holds a block for each band, and the network predicts the
  /// residual over this, its usual rms in each.
  std::vector<double> profile;
  bool matched() const { return follows_ilc() && !polarized; }
  Matrix axes_in(int band) const;

  /// Whitening that is the same for every tile: a square block for each of the network's bands.
  Matrix whitening;

  /// The mean and rms over the training set of the numbers that describe a tile, as two columns.
  Matrix context;

  double residual_scale = 1;  ///< makes the network's target about 1

  std::map<std::string, Array<float>> tensors;
  Json training = Json::object();  ///< the settings, and the loss as it went

  Record to_record() const;
  static Model from_record(const Record& record);
};

}  // namespace skysift
