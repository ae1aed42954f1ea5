#include "planner/mappers/solver.h"

#include <Highs.h>

#include <map>

namespace parapipe {

Linear& Linear::operator+=(const Linear& other) {
  terms.insert(terms.end(), other.terms.begin(), other.terms.end());
  constant += other.constant;
  return *this;
}

Linear operator*(double factor, Linear sum) {
  for (auto& [variable, coefficient] : sum.terms) coefficient *= factor;
  sum.constant *= factor;
  return sum;
}

double Solution::value_of(const Linear& sum) const {
  double value = sum.constant;
  for (const auto& [variable, coefficient] : sum.terms) value += coefficient * values.at(variable);
  return value;
}

Linear LinearProgram::add(const Variable& variable) {
  Linear alone;
  alone.terms = {{isize(variables_), 1}};
  variables_.push_back(variable);
  return alone;
}

Linear LinearProgram::add_continuous(double lowest, double highest) {
  return add({lowest, highest, false, lowest});
}

Linear LinearProgram::add_binary(bool start) { return add({0, 1, true, start ? 1.0 : 0.0}); }

void LinearProgram::require_at_least(const Linear& left, const Linear& right) {
  constraints_.push_back({left - right, false});
}

void LinearProgram::require_equal(const Linear& left, const Linear& right) {
  constraints_.push_back({left - right, true});
}

Solution LinearProgram::minimise(const Linear& objective, const Deadline& deadline) const {
  const bool has_binaries = std::ranges::any_of(variables_, &Variable::is_binary);
  HighsLp program;
  HighsSolution start;
  program.num_col_ = program.a_matrix_.num_col_ = variable_count();
  program.num_row_ = program.a_matrix_.num_row_ = constraint_count();
  program.col_cost_.assign(variables_.size(), 0);
  program.offset_ = objective.constant;
  for (const auto& [variable, coefficient] : objective.terms)
    program.col_cost_[variable] += coefficient;
  for (const Variable& variable : variables_) {
    program.col_lower_.push_back(variable.lowest);
    program.col_upper_.push_back(variable.highest);
    start.col_value.push_back(variable.start);
    if (!has_binaries) continue;
    program.integrality_.push_back(variable.is_binary ? HighsVarType::kInteger
                                                      : HighsVarType::kContinuous);
  }
  HighsSparseMatrix& matrix = program.a_matrix_;
  matrix.format_ = MatrixFormat::kRowwise;
  for (const Constraint& constraint : constraints_) {
    std::map<int, double> row;
    for (const auto& [variable, coefficient] : constraint.sum.terms) row[variable] += coefficient;
    for (const auto& [variable, coefficient] : row) {
      matrix.index_.push_back(variable);
      matrix.value_.push_back(coefficient);
    }
    matrix.start_.push_back(isize(matrix.index_));
    program.row_lower_.push_back(-constraint.sum.constant);
    program.row_upper_.push_back(constraint.is_equality ? -constraint.sum.constant : kHighsInf);
  }

  Highs highs;
  highs.setOptionValue("output_flag", false);
  highs.setOptionValue("threads", 1);
  highs.setOptionValue("mip_rel_gap", 0.0);
  highs.setOptionValue("time_limit", deadline.remaining_ms() / 1000);
  if (highs.passModel(std::move(program)) == HighsStatus::kError) return {.status = "Model error"};
  if (has_binaries) {
    highs.setSolution(start);  // HiGHS works out the continuous variables
    const auto stop_if_interrupted = [&](int, const std::string&, const auto*, auto* answer,
                                         void*) { answer->user_interrupt = interrupt_requested(); };
    highs.setCallback(HighsCallbackFunctionType(stop_if_interrupted));
    highs.startCallback(kCallbackMipInterrupt);
  }
  highs.run();

  const HighsInfo& info = highs.getInfo();
  Solution solution{highs.modelStatusToString(highs.getModelStatus()),
                    highs.getModelStatus() == HighsModelStatus::kOptimal};
  if (info.primal_solution_status == kSolutionStatusFeasible)
    solution.values = highs.getSolution().col_value;
  if (solution.is_optimal) solution.bound = info.objective_function_value;
  if (has_binaries && info.mip_node_count >= 0 && std::isfinite(info.mip_dual_bound))
    solution.bound = info.mip_dual_bound;
  return solution;
}

}  // namespace parapipe
