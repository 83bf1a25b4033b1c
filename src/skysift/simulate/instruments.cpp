#include "skysift/simulate/instruments.h"

namespace skysift {
namespace {

constexpr double kRoot2 = std::numbers::sqrt2;

SimulatedChannel band(double ghz, double fwhm_arcmin, const Noise& noise, const Noise& polarized) {
  return {std::format("{:g}GHz", ghz), Bandpass(ghz), Beam(fwhm_arcmin), 0, noise, polarized};
}

SimulatedChannel white(double ghz, double fwhm_arcmin, double level) {
  return band(ghz, fwhm_arcmin, {level}, {kRoot2 * level});
}

/// Nine years of samples, each with the noise sigma_0 of the final maps. Q and U share the samples.
/// The widths are LAMBDA's square roots of the beams' solid angles.
std::vector<SimulatedChannel> wmap() {
  return {white(23, 52.8, 265), white(33, 39.6, 270), white(41, 30.6, 255), white(61, 21, 315),
          white(94, 13.2, 380)};
}

/// The 2018 maps. The two highest bands have no polarized detectors.
std::vector<SimulatedChannel> planck() {
  const auto row = [](double ghz, double fwhm_arcmin, double level, double polarized_level) {
    return band(ghz, fwhm_arcmin, {level}, {polarized_level});
  };
  return {row(28.4, 32.29, 150, 210), row(44.1, 27.94, 162, 240), row(70.4, 13.08, 210, 300),
          row(100, 9.66, 77.4, 118),  row(143, 7.22, 33, 70.2),   row(217, 4.90, 46.8, 105),
          row(353, 4.92, 154, 439),   row(545, 4.67, 810, 0),     row(857, 4.22, 19000, 0)};
}

/// The beams are within 2% of the half-power widths of DR6's in pspipe_utils. The knees are DR6's
/// (Naess et al. 2025); in polarization its arrays have 300 to 640.
std::vector<SimulatedChannel> act() {
  const auto row = [](double ghz, double fwhm_arcmin, double level, double knee) {
    return band(ghz, fwhm_arcmin, {level, knee, -3}, {kRoot2 * level, 500, -3});
  };
  return {row(98, 2.07, 14, 2100), row(150, 1.42, 14, 3000), row(220, 1.01, 64, 3800)};
}

/// SOLatV3point1 of so_noise_models 3.1.2: the baseline, on 40% of the sky.
std::vector<SimulatedChannel> so_lat() {
  const auto row = [](double ghz, double fwhm_arcmin, double level, double knee, int tube) {
    return band(ghz, fwhm_arcmin, {level, knee, -3.5, {}, tube},
                {kRoot2 * level, 700, -1.4, {}, tube});
  };
  return {row(27, 7.4, 71.4, 319, 1),   row(39, 5.1, 35.7, 316, 1),   row(93, 2.2, 8.04, 1495, 2),
          row(145, 1.4, 9.97, 2725, 2), row(225, 1.0, 22.3, 5080, 3), row(280, 0.9, 53.6, 5107, 3)};
}

/// The beams and pessimistic knees of SOSatV3point1 in so_noise_models 3.1.2, with the baseline
/// levels that the examples of CleanCMB.jl use. T takes the knees of the polarization.
std::vector<SimulatedChannel> so_sat() {
  const auto row = [](double ghz, double fwhm_arcmin, double level, double knee, double slope) {
    return band(ghz, fwhm_arcmin, {level, knee, slope}, {kRoot2 * level, knee, slope});
  };
  return {row(27, 91, 35, 30, -2.4), row(39, 63, 21, 30, -2.4), row(93, 30, 2.6, 50, -2.5),
          row(145, 17, 3.3, 50, -3), row(225, 11, 6.3, 70, -3), row(280, 9, 16, 100, -3)};
}

/// litebird_sim's instrument model vPTEP, with the channels of one frequency combined.
std::vector<SimulatedChannel> litebird() {
  const auto row = [](double ghz, double fwhm_arcmin, double polarized_level) {
    return white(ghz, fwhm_arcmin, polarized_level / kRoot2);
  };
  return {row(40, 70.5, 37.42),  row(50, 58.5, 33.46),  row(60, 51.1, 21.31), row(68, 41.6, 16.87),
          row(78, 36.9, 12.07),  row(89, 33.0, 11.30),  row(100, 37.8, 6.56), row(119, 33.6, 4.58),
          row(140, 30.8, 4.79),  row(166, 28.9, 5.57),  row(195, 28.0, 5.85), row(235, 24.7, 10.79),
          row(280, 22.5, 13.80), row(337, 20.9, 21.95), row(402, 17.9, 47.45)};
}

}  // namespace

std::vector<SimulatedChannel> preset_channels(Instrument instrument) {
  switch (instrument) {
    case Instrument::kWmap:
      return wmap();
    case Instrument::kPlanck:
      return planck();
    case Instrument::kAct:
      return act();
    case Instrument::kSoLat:
      return so_lat();
    case Instrument::kSoSat:
      return so_sat();
    case Instrument::kLiteBird:
      break;
  }
  return litebird();
}

}  // namespace skysift
