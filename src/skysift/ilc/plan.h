#pragma once

#include "skysift/grid/bands.h"
#include "skysift/ilc/options.h"
#include "skysift/ilc/split.h"
#include "skysift/sky/stack.h"

namespace skysift {

/// What an ILC is to do in each band. It depends on the instrument and the options, not the data.
struct Plan {
  IlcOptions options;  ///< with a definite domain
  BandChoice choice;   ///< with the defaults filled in
  Bands windows;
  Vector ell;  ///< each band's centre

  /// Channels x bands: a typical size of each weight, or 0 where the band leaves the channel out.
  Matrix scale;

  /// Channels x bands: the rms error of the response to the signal, in uK_CMB.
  Matrix response_error;

  std::vector<Constraint> shared;  ///< the signal, and what is nulled in every band
  std::vector<Vector> nulled;      ///< the response to each of the options' deprojections

  std::vector<double> ghz;  ///< of each channel; none if some are templates

  /// The sky's own channels may be followed by templates of bright sources, and then by a
  /// network's estimate, whose weight is the guard.
  int channels = 0;
  int source_templates = 0;
  bool guarded = false;

  int size() const { return count(windows); }

  /// The weights that meet a band's constraints. Partial deprojections are relative to
  /// `unconstrained`, and are left out if that is empty.
  Split split(int band, const Vector& unconstrained = {}) const;

  /// Whether a band needs more than the shared constraints on all channels.
  bool restricted(int band) const;

  /// Whether a band nulls some component only in part.
  bool partial(int band) const;
};

/// Settles what the user left open: the domain and the output's beam.
void resolve_defaults(Sky& sky, IlcOptions& options);

StackOptions stack_options(const Sky& sky, const IlcOptions& options);

/// Refuses constraints that some band cannot meet, with the band and the constraints named.
Plan make_plan(const Sky& sky, const Stack& stack, const IlcOptions& options);

/// Adds a channel that meets every deprojection. With a `response` of 1 it is an estimate of the
/// signal; with 0 it is signal-free. `scale` is the size of its weight.
void add_channel(Plan& plan, double response, double scale);

Bands make_bands(const BandChoice& choice, int lmax);

}  // namespace skysift
