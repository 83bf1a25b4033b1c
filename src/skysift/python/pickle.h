#pragma once

#include "skysift/core/record_bytes.h"
#include "skysift/grid/flat.h"
#include "skysift/grid/sphere.h"
#include "skysift/io/placement.h"
#include "skysift/python/convert.h"
#include "skysift/sky/estimate.h"

/// Pickling, which carries objects to other processes of the same installation.
namespace skysift::python {

/// Python's handle on a grid, which C++ shares.
struct GridHandle {
  GridPtr grid;
};

/// The arguments from which a grid can be made again.
inline Json recipe_of(const Grid& grid) {
  const auto& rings = grid.rings();
  const Ring& first = rings.front();
  Json recipe = {{"rows", rings.size()}, {"columns", first.count}, {"dx", first.dx}};
  if (const auto* flat = dynamic_cast<const FlatGrid*>(&grid)) {
    recipe.update({{"dy", first.area / first.dx}, {"axes", flat->axes()}});
  } else if (const int nside = dynamic_cast<const SphereGrid&>(grid).nside(); nside == 0) {
    const double dy =
        count(rings) == 1 ? grid.row_spacing() : (rings.back().y - first.y) / (count(rings) - 1);
    recipe.update({{"dy", dy}, {"y", first.y}, {"x", first.x0}});
  } else {
    recipe["nside"] = nside;
    if (grid.whole()) return recipe;
    const GridPtr whole = healpix_grid(nside);
    std::vector<int64_t> pixels(grid.size());
    for (Index i = 0; i < grid.size(); ++i) pixels[i] = whole->nearest(grid.point(i));
    const Box box = healpix_box(nside, pixels);
    recipe["box"] = {box.top, box.bottom, box.west, box.east};
  }
  return recipe;
}

inline GridPtr grid_from(const Json& recipe) {
  if (recipe.contains("box")) {
    const std::array<double, 4> box = recipe["box"];
    return healpix_grid(recipe["nside"], Box{box[0], box[1], box[2], box[3]});
  }
  if (recipe.contains("nside")) return healpix_grid(recipe["nside"]);
  if (recipe.contains("axes")) {
    return std::make_shared<FlatGrid>(recipe["rows"], recipe["columns"], recipe["dy"], recipe["dx"],
                                      recipe["axes"]);
  }
  return car_grid(recipe["rows"], recipe["columns"], {recipe["y"], recipe["x"]},
                  {recipe["dy"], recipe["dx"]});
}

/// A member as Python holds it in a pickle.
template <class T>
nb::object state_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return nb::cast(static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, GridPtr>) {
    return value ? nb::cast(recipe_of(*value)) : nb::none();
  } else if constexpr (std::is_same_v<T, Map>) {
    return nb::cast(Pixels(value));
  } else if constexpr (std::is_same_v<T, std::vector<Map>> ||
                       std::is_same_v<T, std::vector<std::vector<Map>>>) {
    nb::list maps;
    for (const auto& map : value) maps.append(state_of(map));
    return maps;
  } else if constexpr (std::is_same_v<T, std::map<std::string, Map>>) {
    nb::dict maps;
    for (const auto& [name, map] : value) maps[name.c_str()] = state_of(map);
    return maps;
  } else {
    return nb::cast(value, nb::rv_policy::copy);
  }
}

template <class T>
void restore(T& value, nb::handle state) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(nb::cast<int>(state));
  } else if constexpr (std::is_same_v<T, GridPtr>) {
    if (!state.is_none()) value = grid_from(nb::cast<Json>(state));
  } else if constexpr (std::is_same_v<T, Map>) {
    const auto pixels = nb::cast<Pixels>(state);
    value.assign(pixels.values.begin(), pixels.values.end());
  } else if constexpr (std::is_same_v<T, std::vector<Map>> ||
                       std::is_same_v<T, std::vector<std::vector<Map>>>) {
    for (const nb::handle map : state) restore(value.emplace_back(), map);
  } else if constexpr (std::is_same_v<T, std::map<std::string, Map>>) {
    for (const auto [name, map] : nb::cast<nb::dict>(state))
      restore(value[nb::cast<std::string>(name)], map);
  } else {
    value = nb::cast<T>(state);
  }
}

/// Pickles a bound class as the tuple that `save` returns, and from which `load` makes it again.
template <class T, class Save, class Load>
void pickle_with(Save save, Load load) {
  nb::borrow<nb::class_<T>>(nb::type<T>())
      .def("__getstate__", [=](const T& self) -> nb::tuple { return save(self); })
      .def("__setstate__", [=](T& self, const nb::tuple& state) { new (&self) T(load(state)); });
}

/// Pickles a struct as its members. Any that is not listed is lost.
template <class T, class... Types>
void pickle_members(Types T::*... members) {
  pickle_with<T>([=](const T& self) { return nb::make_tuple(state_of(self.*members)...); },
                 [=](const nb::tuple& state) {
                   T self;
                   size_t i = 0;
                   (restore(self.*members, state[i++]), ...);
                   return self;
                 });
}

/// Once the classes are bound.
inline void bind_pickling() {
  using Numbers = std::vector<double>;
  pickle_members(&GridHandle::grid);
  pickle_members(&Stokes::t, &Stokes::q, &Stokes::u, &Stokes::temperature);
  pickle_members(&Layer::grid, &Layer::frame, &Layer::pixels);
  pickle_members(&BandChoice::fwhm_arcmin, &BandChoice::peaks, &BandChoice::edges,
                 &BandChoice::widths);
  pickle_members(&Channel::name, &Channel::bandpass, &Channel::beam, &Channel::gain_error,
                 &Channel::beam_error, &Channel::is_template, &Channel::grid, &Channel::frame,
                 &Channel::maps, &Channel::to_uk, &Channel::splits, &Channel::mask, &Channel::hits,
                 &Channel::transfer, &Channel::fourier_cut, &Channel::has_pixel_window);
  pickle_members(&Sky::channels, &Sky::beam, &Sky::frame, &Sky::lmax, &Sky::taper_width, &Sky::mask,
                 &Sky::inpaint, &Sky::regions, &Sky::region_fits, &Sky::hits, &Sky::bands);
  pickle_members(&Estimate::grid, &Estimate::frame, &Estimate::field, &Estimate::unit,
                 &Estimate::maps, &Estimate::beam, &Estimate::beam_arcmin, &Estimate::extras,
                 &Estimate::findings, &Estimate::has_pixel_window, &Estimate::mask,
                 &Estimate::splits, &Estimate::noise, &Estimate::variance, &Estimate::residuals,
                 &Estimate::cautious, &Estimate::brightness);
  pickle_with<Bandpass>(
      [](const Bandpass& self) {
        return nb::make_tuple(self.ghz(), self.weights(), self.nominal_ghz());
      },
      [](const nb::tuple& state) {
        return Bandpass::from_weights(nb::cast<Numbers>(state[0]), nb::cast<Numbers>(state[1]),
                                      nb::cast<double>(state[2]));
      });
  pickle_with<Beam>(
      [](const Beam& self) {
        return nb::make_tuple(self.ell(), self.response(), self.fwhm_arcmin());
      },
      [](const nb::tuple& state) {
        return nb::cast<Numbers>(state[0]).empty()
                   ? Beam(nb::cast<double>(state[2]))
                   : Beam(nb::cast<Numbers>(state[0]), nb::cast<Numbers>(state[1]));
      });
  pickle_with<Placement>(
      [](const Placement& self) {
        return nb::make_tuple(self.cards, self.grid->rings().size(), self.grid->rings()[0].count);
      },
      [](const nb::tuple& state) {
        return place_image(nb::cast<std::vector<std::string>>(state[0]), nb::cast<int>(state[1]),
                           nb::cast<int>(state[2]));
      });
  pickle_with<Record>(
      [](const Record& self) {
        const std::vector<uint8_t> bytes = to_bytes({&self, 1});
        return nb::make_tuple(nb::bytes(bytes.data(), bytes.size()));
      },
      [](const nb::tuple& state) {
        const auto bytes = nb::cast<nb::bytes>(state[0]);
        return records_from_bytes({static_cast<const uint8_t*>(bytes.data()), bytes.size()}).at(0);
      });
}

}  // namespace skysift::python
