#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <limits>
#include <nlohmann/json.hpp>
#include <numbers>
#include <span>
#include <vector>

namespace skysift {

using Index = std::ptrdiff_t;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using Json = nlohmann::ordered_json;

/// One value for each pixel of a grid; NaN where there are no data.
using Map = std::vector<float>;
using MapView = std::span<const float>;

/// Real harmonic coefficients in the order of a Basis, each with variance C_ell.
using Modes = std::vector<float>;

/// A function of the multipole, from ell = 0; zero beyond its end.
using Window = std::vector<double>;

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kArcmin = kPi / 10800;
inline constexpr float kNoData = std::numeric_limits<float>::quiet_NaN();

template <class T>
constexpr T square(T x) {
  return x * x;
}

/// The number of elements, as an int: for channels, bands, rings and other short lists.
template <class Container>
int count(const Container& container) {
  return static_cast<int>(container.size());
}

/// Eigen's view of a map, for whole-map arithmetic.
inline Eigen::Map<Eigen::ArrayXf> array(Map& map) { return {map.data(), std::ssize(map)}; }
inline Eigen::Map<const Eigen::ArrayXf> array(MapView map) { return {map.data(), std::ssize(map)}; }

}  // namespace skysift

/// Compiles a hot loop for AVX-512 and AVX2 as well as for the baseline, chosen when the program
/// loads.
#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__)
#define SKYSIFT_HOT __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define SKYSIFT_HOT
#endif
