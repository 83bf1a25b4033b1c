#pragma once

#define HIGHFIVE_LOG_LEVEL 100  // its destructors would repeat failures that are reported already
#include <highfive/H5File.hpp>
#include <mutex>

#include "skysift/core/error.h"
#include "skysift/io/output.h"

namespace skysift {

/// Not every build of HDF5 is safe to call from two threads at once, even on different files.
inline std::recursive_mutex& hdf5_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

/// Runs calls to HDF5 under its lock. Failures name the file: as bad input when `reading`.
template <class Work>
auto with_hdf5(const Path& path, bool reading, Work&& work) {
  const std::scoped_lock lock(hdf5_mutex());
  H5dont_atexit();  // its tidying at exit crashes on a file that could not be written
  const HighFive::SilenceHDF5 silence;
  try {
    return std::forward<Work>(work)();
  } catch (const HighFive::Exception& error) {
    if (reading) refuse("{}: not HDF5, or cut or damaged ({})", path.string(), error.what());
    throw std::runtime_error(
        std::format("{}: cannot write it; is the disk full? ({})", path.string(), error.what()));
  }
}

/// Creates a dataset that records no times, so that equal results make equal files.
template <class T>
HighFive::DataSet create_array(HighFive::Group group, const std::string& name,
                               const std::vector<size_t>& shape) {
  HighFive::RawPropertyList<HighFive::PropertyType::DATASET_CREATE> properties;
  properties.add(H5Pset_obj_track_times, false);
  return group.createDataSet<T>(name, HighFive::DataSpace(shape), properties);
}

/// A new HDF5 file that appears whole or not at all, with its kind and settings as attributes.
class NewHdf5 {
 public:
  NewHdf5(const Path& path, const std::string& kind, const Json& settings)
      : path_(path), pending_(path) {
    write([&](HighFive::Group root) {
      root.createAttribute("skysift_format", kind);
      root.createAttribute("format_version", format_version(kind));
      root.createAttribute("settings", to_text(settings));
    });
  }

  NewHdf5(const NewHdf5&) = delete;
  NewHdf5& operator=(const NewHdf5&) = delete;
  ~NewHdf5() {
    const std::scoped_lock lock(hdf5_mutex());
    const HighFive::SilenceHDF5 silence;
    file_.reset();
  }

  template <class Work>
  void write(Work work) {
    with_hdf5(path_, false, [&] {
      if (!file_) create();
      work(file_->getGroup("/"));
    });
  }

  void start_syncing() const { pending_.start_syncing(); }

  void commit() {
    with_hdf5(path_, false, [&] {
      file_->flush();
      file_.reset();
    });
    pending_.commit();
  }

  /// The latest. Kinds that have not changed since the first still suit old readers.
  static int format_version(const std::string& kind) {
    return kind == "weights" || kind == "model" || kind == "checkpoint" ? 3 : 1;
  }

 private:
  void create() {
    HighFive::RawPropertyList<HighFive::PropertyType::FILE_CREATE> timeless;
    timeless.add(H5Pset_obj_track_times, false);
    // Buffered values are written when a dataset closes, where a failure would go unseen.
    HighFive::RawPropertyList<HighFive::PropertyType::FILE_ACCESS> unbuffered;
    unbuffered.add(H5Pset_sieve_buf_size, 0);
    file_.emplace(pending_.path().string(), HighFive::File::Truncate, timeless, unbuffered);
  }

  Path path_;
  PendingFile pending_;
  std::optional<HighFive::File> file_;
};

}  // namespace skysift
