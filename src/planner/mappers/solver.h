// Mixed-integer linear programs, and the one place that knows the solver (HiGHS).
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "planner/context.h"

class HighsLp;

namespace parapipe {

/// A sum of variables times coefficients, plus a constant.
struct Linear {
  Linear(double value = 0) : constant(value) {}

  Linear& operator+=(const Linear& other);
  friend Linear operator+(Linear a, const Linear& b) { return a += b; }
  friend Linear operator-(Linear a, const Linear& b) { return a += -1 * b; }
  friend Linear operator*(double factor, Linear sum);

  /// Variables and their coefficients. A variable may appear more than once.
  std::vector<std::pair<int, double>> terms;
  double constant;
};

struct Solution {
  /// HiGHS's own words.
  std::string status;
  bool is_optimal = false;
  /// No solution has a lower objective.
  double bound = -kInfinity;
  /// By variable; empty if no solution was found.
  std::vector<double> values;

  double value_of(const Linear& sum) const;
};

/// Variables and constraints. Each `add` returns the new variable, as a sum of one term.
class LinearProgram {
 public:
  Linear add_continuous(double lowest, double highest);
  /// `start` is its value in a known solution, from which the solver sets out.
  Linear add_binary(bool start);
  void require_at_least(const Linear& left, const Linear& right);
  void require_equal(const Linear& left, const Linear& right);

  int variable_count() const { return isize(variables_); }
  int constraint_count() const { return isize(constraints_); }

  /// A program with binary variables gives the best that it has found when the budget ends. One
  /// without is always solved to the end, unless the deadline passes.
  Solution minimise(const Linear& objective, const SearchContext& context) const;

 private:
  struct Variable {
    double lowest;
    double highest;
    bool is_binary;
    double start;
  };
  struct Constraint {
    Linear sum;  // at least zero, or equal to it
    bool is_equality;
  };
  Linear add(const Variable& variable);
  HighsLp to_highs(const Linear& objective) const;

  std::vector<Variable> variables_;
  std::vector<Constraint> constraints_;
};

}  // namespace parapipe
