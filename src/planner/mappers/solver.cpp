#include "planner/mappers/solver.h"

#include <Highs.h>

#include <cmath>
#include <cstdint>
#include <map>

namespace parapipe {
namespace {

/// Charges the solver's work to the budget as it goes.
///
/// HiGHS has no limit on the work of a whole integer program, only on its time. But it reports its
/// simplex iterations to a callback, at points that do not depend on the clock, and the callback
/// can stop it. Those points can be far apart, so a solve may overrun its share of the work. The
/// overrun is charged too, and later steps get that much less.
class SolverWork {
 public:
  SolverWork(const SearchContext& context, int coefficients)
      : context_(context), coefficients_(coefficients) {}

  void charge_up_to(int64_t iterations) {
    if (iterations <= charged_iterations_) return;
    const int64_t count = iterations - charged_iterations_;
    context_.charge(&WorkPrices::solver_iteration, count);
    context_.charge(&WorkPrices::solver_iteration_per_coefficient, count * coefficients_);
    charged_iterations_ = iterations;
  }

 private:
  const SearchContext& context_;
  int64_t coefficients_;
  int64_t charged_iterations_ = 0;
};

Solution read_solution(const Highs& highs, bool has_binaries) {
  const HighsInfo& info = highs.getInfo();
  HighsModelStatus status = highs.getModelStatus();
  // Our callback stops the solver in the name of the user, even when the reason is the budget.
  if (status == HighsModelStatus::kInterrupt && !interrupt_requested()) {
    status = HighsModelStatus::kIterationLimit;
  }

  Solution solution{highs.modelStatusToString(status), status == HighsModelStatus::kOptimal};
  if (info.primal_solution_status == kSolutionStatusFeasible) {
    solution.values = highs.getSolution().col_value;
  }
  if (solution.is_optimal) solution.bound = info.objective_function_value;
  if (has_binaries && info.mip_node_count >= 0 && std::isfinite(info.mip_dual_bound)) {
    solution.bound = info.mip_dual_bound;
  }
  return solution;
}

}  // namespace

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

HighsLp LinearProgram::to_highs(const Linear& objective) const {
  HighsLp program;
  program.num_col_ = program.a_matrix_.num_col_ = variable_count();
  program.num_row_ = program.a_matrix_.num_row_ = constraint_count();

  program.offset_ = objective.constant;
  program.col_cost_.assign(variables_.size(), 0);
  for (const auto& [variable, coefficient] : objective.terms) {
    program.col_cost_[variable] += coefficient;
  }

  const bool has_binaries = std::ranges::any_of(variables_, &Variable::is_binary);
  for (const Variable& variable : variables_) {
    program.col_lower_.push_back(variable.lowest);
    program.col_upper_.push_back(variable.highest);
    if (!has_binaries) continue;
    program.integrality_.push_back(variable.is_binary ? HighsVarType::kInteger
                                                      : HighsVarType::kContinuous);
  }

  HighsSparseMatrix& matrix = program.a_matrix_;
  matrix.format_ = MatrixFormat::kRowwise;
  for (const Constraint& constraint : constraints_) {
    std::map<int, double> row;  // HiGHS wants each variable once
    for (const auto& [variable, coefficient] : constraint.sum.terms) row[variable] += coefficient;
    for (const auto& [variable, coefficient] : row) {
      matrix.index_.push_back(variable);
      matrix.value_.push_back(coefficient);
    }
    matrix.start_.push_back(isize(matrix.index_));
    program.row_lower_.push_back(-constraint.sum.constant);
    program.row_upper_.push_back(constraint.is_equality ? -constraint.sum.constant : kHighsInf);
  }
  return program;
}

Solution LinearProgram::minimise(const Linear& objective, const SearchContext& context) const {
  HighsLp program = to_highs(objective);
  const bool has_binaries = !program.integrality_.empty();
  const int coefficients = isize(program.a_matrix_.value_);
  SolverWork work(context, coefficients);
  context.charge(&WorkPrices::solver_call, 1);
  context.charge(has_binaries ? &WorkPrices::integer_setup_per_coefficient
                              : &WorkPrices::linear_setup_per_coefficient,
                 coefficients);

  Highs highs;
  highs.setOptionValue("output_flag", false);
  highs.setOptionValue("threads", 1);
  highs.setOptionValue("mip_rel_gap", 0.0);
  highs.setOptionValue("time_limit", context.deadline().remaining_ms() / 1000);
  if (highs.passModel(std::move(program)) == HighsStatus::kError) return {.status = "Model error"};

  if (has_binaries) {
    HighsSolution start;
    for (const Variable& variable : variables_) start.col_value.push_back(variable.start);
    highs.setSolution(start);  // HiGHS works out the continuous variables

    const auto check_budget = [&](int, const std::string&, const auto* progress, auto* answer,
                                  void*) {
      work.charge_up_to(progress->mip_total_lp_iterations);
      answer->user_interrupt = context.should_stop();
    };
    highs.setCallback(HighsCallbackFunctionType(check_budget));
    highs.startCallback(kCallbackMipInterrupt);
  }
  highs.run();

  if (has_binaries) work.charge_up_to(highs.getInfo().simplex_iteration_count);
  if (highs.getModelStatus() == HighsModelStatus::kTimeLimit) context.note_cut_short();
  return read_solution(highs, has_binaries);
}

}  // namespace parapipe
