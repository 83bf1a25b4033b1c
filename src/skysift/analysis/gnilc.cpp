#include "skysift/analysis/gnilc.h"

#include "skysift/analysis/noise.h"
#include "skysift/analysis/subspace.h"
#include "skysift/core/log.h"
#include "skysift/grid/binning.h"
#include "skysift/ilc/estimator.h"
#include "skysift/ilc/splits.h"

namespace skysift {
namespace {

std::vector<int> chosen_channels(const Sky& sky, const std::vector<std::string>& wanted) {
  const auto is = [](const Channel& channel, const std::string& word) {
    const auto ghz = to_number(word);
    return !channel.is_template &&
           (channel.name == word || channel.name.starts_with(word + " (") ||
            (ghz && std::abs(channel.bandpass.nominal_ghz() / *ghz - 1) < 0.02));
  };
  std::vector<int> chosen;
  std::vector<std::string> known;
  for (int i = 0; i < count(sky.channels); ++i) {
    const Channel& channel = sky.channels[i];
    if (channel.is_template) continue;
    known.push_back(std::format("{:g}", channel.bandpass.nominal_ghz()));
    if (wanted.empty() || std::ranges::any_of(wanted, std::bind_front(is, channel)))
      chosen.push_back(i);
  }
  for (const std::string& word : wanted) {
    if (std::ranges::none_of(sky.channels, [&](const Channel& one) { return is(one, word); }))
      refuse("channels: '{}' is no channel's name, nor one of {} GHz", word, join(known));
  }
  return chosen;
}

/// Gives each channel two splits that differ by a draw of its stated noise, if that is stated.
void supply_splits(Sky& sky, const GnilcOptions& options) {
  require_noise(sky, options.depth);
  for (int next = 0; Channel& channel : sky.channels) {
    if (channel.is_template || options.depth.empty()) continue;
    const double level = options.depth[next++];
    channel.splits.assign(2, {});
    Random random(next);
    for (const auto plane : members(options.field)) {
      const Map noise = white_noise(channel, sky, level, random);
      for (const int k : {0, 1}) {
        channel.splits[k].*plane = Pixels(weighted_sum({(channel.maps.*plane).values, noise},
                                                       Eigen::Vector2d(1, k == 0 ? 1 : -1)));
      }
    }
  }
}

/// Channels x cells: 1 where a channel that the band uses has data of its own.
Matrix presence(const Stack& stack, const Vector& used, const Rings& cells) {
  Matrix present = (used.array() != 0).cast<double>().replicate(1, cells.size());
  for (int i = 0; i < used.size(); ++i) {
    if (stack.covered[i].size() == 0) continue;
    Map covered(stack.grid->size());
    array(covered) = stack.covered[i].cast<float>();
    const Map share = bin(*stack.grid, covered, cells);
    present.row(i).array() *= (array(share) > 0.1F).cast<double>().transpose();
  }
  return present;
}

/// Takes from each cell's nuisance what the CMB's estimate holds of it, which goes with the CMB.
void allow_for_cmb(Subspaces& found, const Rings& cells, const BandWeights& ilc,
                   const Vector& response) {
  const Index n = response.size();
  parallel_for(cells.size(), [&](Index cell) {
    const Index column = ilc.cells ? ilc.cells->nearest(cells.point(cell)) : 0;
    auto filter = found.nuisance.col(cell).reshaped(n, n);
    const Vector held = filter.transpose().cast<double>() * ilc.weights.col(column).head(n);
    filter -= (response * held.transpose()).cast<float>();
  });
}

/// The nuisance in each of the `chosen` channels, on a band's grid.
std::vector<Map> nuisance_maps(const BandMaps& band, const Rings& cells, const Subspaces& found,
                               const std::vector<int>& chosen) {
  const Index n = count(band.maps);
  std::vector<Map> maps;
  for (const int i : chosen) {
    const Eigen::MatrixXf weights = found.nuisance(Eigen::seqN(i, n, n), Eigen::placeholders::all);
    Map& map = maps.emplace_back(band.grid->size());
    parallel_for(count(band.grid->rings()), [&](Index row) {
      const Ring& ring = band.grid->rings()[row];
      const Eigen::MatrixXf local = spread(cells, weights, ring);
      for (Index k = 0; k < n; ++k) {
        if (band.maps[k].empty()) continue;
        array(map).segment(ring.first, ring.count) +=
            local.row(k).transpose().array() *
            array(band.maps[k].values).segment(ring.first, ring.count);
      }
    });
  }
  return maps;
}

/// Takes the CMB and the nuisance out of the channels, field by field.
class Sifter {
 public:
  /// The prepared `nuisances` are draws of each kind.
  Sifter(PreparedSky& sky, const Solution& cmb, std::vector<const PreparedSky*> nuisances,
         std::vector<int> chosen)
      : sky_(sky),
        plan_(sky.plan()),
        cmb_(cmb),
        nuisances_(std::move(nuisances)),
        chosen_(std::move(chosen)) {}

  /// The mean weights of a band that take the CMB out of a channel.
  Vector less_cmb(int channel, int band) const {
    const Vector cmb = plan_.own_weights(cmb_.fields[sky_.wanted()][band].mean);
    return Vector::Unit(cmb.size(), channel) - sky_.stack().response[channel] * cmb;
  }

  /// The mean weights that give a channel's foregrounds in the last band, once that is sifted.
  Vector finest(int channel) const {
    const int last = plan_.size() - 1;
    if (plan_.scale(channel, last) == 0) return Vector::Zero(plan_.channels);
    return less_cmb(channel, last) - mean_filter_.row(channel).transpose();
  }

  /// The share of each multipole that lies in the bands which a channel resolves.
  Window resolved(int channel) const {
    Window window(sky_.stack().basis->lmax + 1);
    for (int j = 0; j < plan_.size(); ++j) {
      for (int ell = 0; ell < count(plan_.windows[j]) && plan_.scale(channel, j) > 0; ++ell)
        window[ell] += square(plan_.windows[j][ell]);
    }
    return window;
  }

  /// The foregrounds' modes in each chosen channel. The numbers of components go to `components`.
  std::vector<Modes> sift(int field, Estimate& components) {
    const Stack& stack = sky_.stacks()[field];
    std::vector<Modes> modes(chosen_.size(), Modes(stack.basis->size()));
    const Pyramid observed(stack.grid, stack.observed);
    Progress progress("finding the foregrounds");
    for (int j = 0; j < plan_.size(); ++j) {
      progress.update(plan_.work_below(j));
      subtract_nuisance(field, j, observed, modes, components);
    }
    const Modes cmb =
        combine(plan_, cmb_.fields[field], sky_.regions(), sky_.bands(field)).take_modes(stack);
    for (int k = 0; k < count(chosen_); ++k) {
      const int i = chosen_[k];
      add_filtered(modes[k],
                   weighted_sum({stack.modes[i], cmb}, Eigen::Vector2d(1, -stack.response[i])),
                   *stack.basis, resolved(i));
    }
    return modes;
  }

 private:
  void subtract_nuisance(int field, int j, const Pyramid& observed, std::vector<Modes>& modes,
                         Estimate& components) {
    BandCache& cache = sky_.bands(field);
    const Stack& stack = cache.stack();
    const Index n = plan_.channels;  // the templates of sources that follow them serve only the ILC
    const auto own = [&](BandMaps maps) {
      maps.maps.resize(n);
      maps.to_uk.conservativeResize(n);
      return maps;
    };
    const Vector used = plan_.scale.col(j);
    const BandMaps band = own(cache.maps(j, used));
    const double density = modes_in(plan_.windows[j], *stack.basis) / stack.basis->area;
    const double sigma = subspace_sigma(density, stack.grid->area(), used.head(n).count());
    const Rings cells = band.grid->cells(std::max(std::min(sigma, 0.4), band.grid->pixel_size()));
    const Map weight = observed.on(*band.grid);
    const auto measure = [&](const BandMaps& maps) {
      Moments moments = sky_moments(maps, weight, cells);
      moments.modes_per_weight = density;
      return moments;
    };
    SubspaceData data{
        measure(band), {}, stack.response.head(n), presence(stack, used.head(n), cells)};
    for (const PreparedSky* draw : nuisances_)
      data.nuisances.push_back(measure(own(cache.maps_of(draw->stacks()[field], j, used))));
    Subspaces found = fit_subspaces(data, sigma);
    allow_for_cmb(found, cells, cmb_.fields[field][j], data.response);
    mean_filter_ =
        (found.nuisance.cast<double>() * data.sky.weight).reshaped(n, n) / data.sky.weight.sum();

    const std::vector<Modes> removed =
        band.grid->analyse(Spin::kZero, views(nuisance_maps(band, cells, found, chosen_)),
                           *stack.basis, plan_.windows[j]);
    for (size_t k = 0; k < modes.size(); ++k) array(modes[k]) -= array(removed[k]);
    record_components(field, j, cells, found.components, data.sky.weight, components);
  }

  void record_components(int field, int j, const Rings& cells, MapView number, const Vector& area,
                         Estimate& components) const {
    const bool both = plan_.options.field == Field::kQU;
    const std::string name = std::format("band{}{}", j, !both ? "" : field == 0 ? "_e" : "_b");
    const Map& map = components.extras[name] =
        sky_.publish(regrid_nearest(cells, number, *sky_.stack().grid, 0));
    if (components.maps.empty()) components.maps = {map};
    array(components.maps[0]) = array(components.maps[0]).max(array(map));
    const double mean = array(number).cast<double>().matrix().dot(area) / area.sum();
    components.findings["bands"].push_back(
        {{"name", name}, {"ell", plan_.ell[j]}, {"components", mean}});
  }

  PreparedSky& sky_;
  const Plan& plan_;
  const Solution& cmb_;
  std::vector<const PreparedSky*> nuisances_;
  std::vector<int> chosen_;
  Matrix mean_filter_;  // that finds the nuisance, in the latest band
};

/// An estimate on the output's grid, without maps.
Estimate blank_estimate(const PreparedSky& prepared, GridPtr output, Field field) {
  const Sky& sky = prepared.sky();
  Estimate estimate{std::move(output),     output_frame(sky),       field, "", {},
                    prepared.stack().beam, sky.beam->fwhm_arcmin(), {}};
  estimate.has_pixel_window = sky.finest().has_pixel_window;
  return estimate;
}

}  // namespace

Json GnilcOptions::to_json() const {
  return {{"field", name_of(field)}, {"depth", depth}, {"channels", channels}};
}

GnilcOptions GnilcOptions::from_json(const Json& json) {
  return {parse<Field>(json.value("field", "T")), json.value("depth", std::vector<double>()),
          json.value("channels", std::vector<std::string>())};
}

Foregrounds gnilc(Sky sky, const GnilcOptions& options, const Sky* nuisance) {
  sky.check(options.field);
  const std::vector<int> chosen = chosen_channels(sky, options.channels);
  // These hide the Galaxy and bright sources from a CMB map, but here those are what is wanted.
  sky.mask.reset();
  sky.inpaint.reset();
  supply_splits(sky, options);
  const GridPtr output = sky.finest().grid;
  IlcOptions of_cmb;
  of_cmb.field = options.field;
  of_cmb.domain = Domain::kNeedlet;
  Estimator estimator(std::move(sky), of_cmb);
  const Solution solution = estimator.fit();
  PreparedSky& prepared = estimator.sky();
  const Stack& stack = prepared.stack();

  std::vector<const PreparedSky*> nuisances = {estimator.noise()};
  std::optional<PreparedSky> further;
  if (nuisance != nullptr) {
    Sky other = *nuisance;
    other.mask.reset();
    other.beam = prepared.sky().beam;
    other.lmax = prepared.sky().lmax;
    other.taper_width = prepared.sky().taper_width;
    within("the nuisance", [&] { nuisances.push_back(&further.emplace(other, solution)); });
  }
  Sifter sifter(prepared, solution, nuisances, chosen);
  Foregrounds result{{}, blank_estimate(prepared, output, Field::kT)};
  std::vector<std::vector<Modes>> fields;
  for (const int field : prepared.fields()) fields.push_back(sifter.sift(field, result.components));

  for (int k = 0; k < count(chosen); ++k) {
    const int i = chosen[k];
    const Channel& channel = prepared.sky().channels[i];
    Estimate& estimate = result.maps[i] = blank_estimate(prepared, output, options.field);
    if (options.field == Field::kQU) {
      estimate.maps = stack.grid->synthesise(Spin::kTwo, {fields[0][k], fields[1][k]}, *stack.basis,
                                             all_pass(stack.basis->lmax));
    } else {
      estimate.maps.push_back(stack.to_map(std::move(fields[0][k]), sifter.finest(i)));
    }
    for (Map& map : estimate.maps) {
      if (stack.covered[i].size() > 0) array(map) = stack.covered[i].select(array(map), kNoData);
      map = prepared.publish(std::move(map));
    }
    prepared.dipoles().restore(estimate.maps[0], sifter.less_cmb(i, 0));
    estimate.unit = of_cmb.target.unit();
    multiply(estimate.beam, sifter.resolved(i));
    estimate.findings = result.components.findings;
    estimate.findings["channel"] = channel.name;
    estimate.findings["freq_ghz"] = channel.bandpass.nominal_ghz();
    estimate.mask = mask_of(estimate, prepared.sky());
  }
  return result;
}

}  // namespace skysift
