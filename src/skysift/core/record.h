#pragma once

#include <map>
#include <string>

#include "skysift/core/error.h"
#include "skysift/core/types.h"

namespace skysift {

template <class T>
struct Array {
  std::vector<size_t> shape;
  std::vector<T> values;
};

/// Plain data: a JSON header and named arrays. Models, saved weights and checkpoints become one
/// on their way to a file, so loading them runs no code.
struct Record {
  Json header = Json::object();
  std::map<std::string, Array<double>> doubles;
  std::map<std::string, Array<float>> floats;

  /// Stores a matrix with one row of the array for each of its columns.
  void put(const std::string& name, const Matrix& matrix) {
    doubles[name] = {{static_cast<size_t>(matrix.cols()), static_cast<size_t>(matrix.rows())},
                     {matrix.data(), matrix.data() + matrix.size()}};
  }

  /// A stored matrix, which must have these dimensions; -1 takes any.
  Matrix matrix(const std::string& name, Index rows, Index columns = -1) const {
    const auto found = doubles.find(name);
    if (found == doubles.end() || found->second.shape.size() != 2) {
      refuse("the array '{}' is missing", name);
    }
    const auto& [shape, values] = found->second;
    const Matrix result =
        Matrix::Map(values.data(), static_cast<Index>(shape[1]), static_cast<Index>(shape[0]));
    if ((rows >= 0 && result.rows() != rows) || (columns >= 0 && result.cols() != columns) ||
        !result.allFinite()) {
      refuse("the array '{}' is damaged", name);
    }
    return result;
  }
};

inline std::vector<double> to_list(const Vector& vector) { return {vector.begin(), vector.end()}; }

}  // namespace skysift
