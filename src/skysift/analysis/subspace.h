#pragma once

#include "skysift/linear/moments.h"

namespace skysift {

/// GNILC's fit to one band (Remazeilles, Delabrouille & Cardoso 2011), in the signal-free maps.
///
/// Around each cell, those maps are whitened by the nuisance's covariance. The directions whose
/// variance then stands out are foreground components, and the others hold only the nuisance.
struct Subspaces {
  /// (channels x channels) x cells: takes the channels to the nuisance that those other directions
  /// show in each. It gives nothing for the CMB.
  Eigen::MatrixXf nuisance;

  Map components;  ///< the number of them in each cell
};

/// What one band's subspaces are fitted to, over the same cells.
struct SubspaceData {
  Moments sky;
  std::vector<Moments> nuisances;  ///< independent draws that add up: the noise, and any others
  Vector response;                 ///< to the CMB
  Matrix present;                  ///< channels x cells: 1 where the band can use a channel
};

/// The width of the Gaussian neighbourhoods of a band with this many modes in a steradian.
double subspace_sigma(double modes_per_area, double area, Index channels);

Subspaces fit_subspaces(const SubspaceData& data, double sigma);

}  // namespace skysift
