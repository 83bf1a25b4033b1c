#include "skysift/jobs/inputs.h"

#include "skysift/io/patch_file.h"
#include "skysift/io/record_file.h"

namespace skysift {

Field field_in_patches(Field asked) {
  if (asked == Field::kQU) refuse("a patch set's 'maps' are scalar, and have no field QU");
  return Field::kT;
}

SkyFile read_headers(const Path& input, Field field) {
  const std::string name = lower(input.filename().string());
  if (name.ends_with(".fits") || name.ends_with(".fits.gz"))
    refuse(
        "{}: expected a sky, which is a TOML file that lists the FITS maps; `skysift init` writes "
        "one",
        input.string());
  return read_sky(input, field, Reading::kHeaders);
}

std::vector<Path> files_of(const Path& input, Field field) {
  return is_hdf5(input) ? patch_set_files(input) : read_headers(input, field).files;
}

SkySource::SkySource(const Path& path, Field field, Reading reading) {
  if (is_hdf5(path)) {
    set_ = open_patch_set(path, false);
    files_ = patch_set_files(path);
    return;
  }
  SkyFile file = read_sky(path, field, reading);
  sky_ = std::move(file.sky);
  files_ = std::move(file.files);
}

Sky SkySource::sky(PatchNumber patch) const {
  if (patch ? !set_ || *patch >= set_->size() : set_ != nullptr) {
    refuse("{} must be a sky for a sky, and hold as many patches for a set",
           files_.back().string());
  }
  return patch ? set_->patch(*patch).sky : sky_;
}

}  // namespace skysift
