// A two-dimensional array, as used for costs by operator and processor.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace parapipe {

/// A dense two-dimensional array, indexed as grid[row][column].
template <typename Cell>
class Grid {
 public:
  Grid() = default;
  Grid(int rows, int columns, const Cell& initial = {})
      : columns_(columns), cells_(static_cast<size_t>(rows) * columns, initial) {}

  std::span<Cell> operator[](int row) { return {cells_.data() + row * columns_, columns_}; }
  std::span<const Cell> operator[](int row) const {
    return {cells_.data() + row * columns_, columns_};
  }

 private:
  size_t columns_ = 0;
  std::vector<Cell> cells_;
};

}  // namespace parapipe
