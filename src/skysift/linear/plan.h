#pragma once

#include "skysift/grid/bands.h"
#include "skysift/linear/options.h"
#include "skysift/linear/split.h"
#include "skysift/sky/stack.h"

namespace skysift {

/// What an ILC is to do in each band. It depends on the instrument and the options, not the data.
struct Plan {
  IlcOptions options;  ///< with a definite domain
  BandChoice choice;   ///< with the defaults filled in
  Bands windows;
  Vector ell;  ///< each band's centre

  /// The share of a band's modes that count against chance correlation. The sky's power falls with
  /// ell, so in a wide band a few of them hold most of it.
  Vector evenness;

  /// Channels x bands: a typical size of each weight, or 0 where the band leaves the channel out.
  Matrix scale;

  /// Channels x bands: the rms error of the response to the signal, in uK_CMB.
  Matrix response_error;

  std::vector<Constraint> shared;  ///< the signal, and what is nulled in every band
  std::vector<Vector> nulled;      ///< the response to each of the options' deprojections

  /// Channels x bands: how much matching the beams has raised the variance of white noise.
  Matrix noise_gain;

  std::vector<std::optional<Bandpass>> bandpasses;  ///< of each channel; none for a template
  Vector gain_error;

  /// The sky's own channels may be followed by templates, of bright sources or of what varying
  /// spectra leave, and then by a network's estimate, whose weight is the guard.
  int channels = 0;
  int source_templates = 0;
  bool guarded = false;
  std::optional<Vector> network_weights;  ///< the linear ones that its estimate starts from

  /// Whether the network offers only a correction, which holds no signal, and not a whole estimate.
  bool bare_correction() const { return guarded && !network_weights; }

  int size() const { return count(windows); }

  /// The weights that meet a band's constraints. Partial deprojections are relative to
  /// `unconstrained`, and are left out if that is empty.
  Split split(int band, const Vector& unconstrained = {}) const;
  std::vector<Constraint> constraints(int band, const Vector& unconstrained) const;

  /// The weights on all of the sky's own channels that meet the shared constraints.
  Split own_split() const;

  /// Weights on the sky's own channels alone: a network's share goes to its linear weights.
  Vector own_weights(const Vector& weights) const;

  /// The share of all the bands' pixels that those before this one have.
  double work_below(int band) const;

  /// Whether a band needs more than the shared constraints on all channels.
  bool restricted(int band) const;

  /// Whether a band nulls some component only in part.
  bool partial(int band) const;
};

/// Settles what the user left open: the domain and the output's beam.
void resolve_defaults(Sky& sky, IlcOptions& options);

/// Whether a fit looks for a CIB in clusters: its target has the spectrum of y.
bool seeks_clusters(const Sky& sky, const IlcOptions& options);

StackOptions stack_options(const Sky& sky, const IlcOptions& options,
                           Preparation* preparation = nullptr);

/// Refuses constraints that some band cannot meet, with the band and the constraints named.
Plan make_plan(const Sky& sky, const Stack& stack, const IlcOptions& options);

/// Adds a channel that meets every deprojection. With a `response` of 1 it is an estimate of the
/// signal; with 0 it is signal-free. `scale` is the size of its weight.
void add_channel(Plan& plan, double response, double scale);

Bands make_bands(const BandChoice& choice, int lmax);

/// Linear interpolation in log ell from the bands at `from` to those at `to`: to x from.
Matrix interpolation(const Vector& from, const Vector& to);

}  // namespace skysift
