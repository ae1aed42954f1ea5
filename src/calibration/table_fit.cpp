// Residuals and derivatives both come from the simulator, so the fit has no model of its own. The
// derivative by a figure takes one more simulation of each run that it affects. That would be too
// slow for the operators' times, of which there are hundreds. So all of a processor's times are
// nudged at once, and the effect is shared out by how much time each of them contributes.
#include "calibration/table_fit.h"

#include <map>
#include <span>

#include "base/stats.h"
#include "calibration/least_squares.h"
#include "formats/parts.h"
#include "schedule/clock_scaling.h"

namespace parapipe {
namespace {

/// The usual error of a run's frame rate, latency or power. A task's time has twice that.
constexpr double kUsualError = 0.05;
/// Beyond this, an error is more likely a fault of the run than of the table.
constexpr double kSuspectError = 0.15;
/// It is large enough to step over the corners where one unit takes over from another as the
/// bottleneck, and over the rounding of the figures.
constexpr double kNudge = 0.03;
constexpr int kFittedDigits = 5;

/// Turns an error into the residual whose square is its loss. Both are the error itself near 0.
using Loss = double (*)(double error);

/// The loss grows only linearly, and so has one minimum however crude the table is.
double soft_absolute(double error) {
  return error * std::sqrt(2 / (1 + std::hypot(1, error / kSuspectError)));
}

/// The loss levels off, so that a bad run stops pulling.
double cauchy(double error) {
  const double size = error / kSuspectError;
  return std::copysign(kSuspectError * std::sqrt(std::log1p(size * size)), error);
}

void scale_times(int processor, const std::vector<int>& operators, double shift, CostTable& table) {
  for (const int op : operators) {
    for (Grid<double>* costs : {&table.ms, &table.mj}) {
      (*costs)[op][processor] = shifted((*costs)[op][processor], shift);
    }
  }
}

/// Keeps the table at each setting of the clocks, since many runs have the same.
class Predictor {
 public:
  explicit Predictor(const CostTable& table) : table_(table) {}

  std::vector<double> errors(const FitProblem::Run& entry) {
    const Plan& plan = entry.run->plan;
    const auto [scaled, is_new] = by_clocks_.try_emplace(plan.clocks);
    if (is_new) scaled->second = at_clocks(table_, plan.clocks);

    const RunFigures predicted = predict_quickly(scaled->second, plan);
    std::vector<double> errors;
    errors.reserve(entry.observations.size());
    for (const Observation& observation : entry.observations) {
      errors.push_back(log_error(observation, predicted, entry.run->measured));
    }
    return errors;
  }

 private:
  const CostTable& table_;
  std::map<Clocks, CostTable> by_clocks_;
};

class TableFit {
 public:
  TableFit(const CostTable& start, const FitProblem& problem, const Deadline& deadline)
      : start_(start),
        problem_(problem),
        deadline_(deadline),
        times_of_(start.operator_count(), start.processor_count(), kNone) {
    for (int index = 0; const FittedTimes& times : problem.times) {
      for (const int op : times.operators) times_of_[op][times.processor] = index;
      intern(timed_processors_, times.processor);
      ++index;
    }
    for (const FitProblem::Run& entry : problem.runs) {
      first_rows_.push_back(isize(weights_));
      for (const Observation& observation : entry.observations) {
        weights_.push_back(entry.weight / kUsualError / (observation.tasks.empty() ? 1 : 2));
      }
    }
  }

  CostTable solve() {
    const Residuals residuals{isize(weights_), std::bind_front(&TableFit::values, this),
                              std::bind_front(&TableFit::derivatives, this)};
    std::vector<double> unknowns(problem_.unknown_count, 0);
    for (const Loss loss : {soft_absolute, cauchy}) {
      loss_ = loss;
      if (!deadline_.passed()) unknowns = least_squares(residuals, std::move(unknowns), deadline_);
    }
    return table_for(unknowns);
  }

 private:
  using Terms = std::vector<FittedFigure::Term>;
  /// Operators' time by the index of their FittedTimes.
  using Contributions = std::map<int, double>;

  CostTable table_for(const std::vector<double>& unknowns,
                      const FittedFigure* nudged = nullptr) const {
    const auto shift_of = [&](const Terms& terms) {
      double shift = 0;
      for (const auto& [unknown, spread] : terms) shift += spread * unknowns[unknown];
      return shift;
    };

    CostTable table = start_;
    for (const FittedTimes& times : problem_.times) {
      scale_times(times.processor, times.operators, shift_of(times.terms), table);
    }
    for (const FittedFigure& figure : problem_.figures) {
      figure.apply(shift_of(figure.terms) + (&figure == nudged ? kNudge : 0), table);
    }
    return table;
  }

  std::vector<double> values(const std::vector<double>& unknowns) const {
    std::vector<double> residuals = errors_of(table_for(unknowns), problem_);
    for (int row = 0; row < isize(residuals); ++row) {
      residuals[row] = weights_[row] * loss_(residuals[row]);
    }
    return residuals;
  }

  std::optional<Grid<double>> derivatives(const std::vector<double>& unknowns) const {
    const CostTable table = table_for(unknowns);
    const std::vector<double> errors = errors_of(table, problem_);
    Grid<double> jacobian(isize(weights_), problem_.unknown_count, 0);

    for (const FittedFigure& figure : problem_.figures) {
      if (deadline_.passed()) return std::nullopt;
      const std::vector<double> slopes =
          slopes_towards(table_for(unknowns, &figure), figure.affects, errors);
      for (int row = 0; row < isize(slopes); ++row) add(slopes[row], figure.terms, jacobian[row]);
    }

    for (const int p : timed_processors_) {
      if (deadline_.passed()) return std::nullopt;
      CostTable nudged = table;
      scale_times(p, indices(table.operator_count()), kNudge, nudged);
      const auto affects = [p](const Plan& plan) { return uses_processor(plan, p); };
      share_out(slopes_towards(nudged, affects, errors), table, p, jacobian);
    }
    return jacobian;
  }

  static void add(double slope, const Terms& terms, std::span<double> row) {
    for (const auto& [unknown, spread] : terms) row[unknown] += slope * spread;
  }

  /// How fast each residual changes on the way from the table with `errors` to the nudged one.
  std::vector<double> slopes_towards(const CostTable& nudged,
                                     const std::function<bool(const Plan&)>& affects,
                                     const std::vector<double>& errors) const {
    Predictor predictor(nudged);
    std::vector<double> slopes(errors.size(), 0);
    for (int r = 0; r < isize(problem_.runs); ++r) {
      if (!affects(problem_.runs[r].run->plan)) continue;
      for (int row = first_rows_[r]; const double error : predictor.errors(problem_.runs[r])) {
        slopes[row] = weights_[row] * (loss_(error) - loss_(errors[row])) / kNudge;
        ++row;
      }
    }
    return slopes;
  }

  /// For each task of the plan, what it runs on the processor.
  std::vector<Contributions> contributions_by_task(const CostTable& table, const Plan& plan,
                                                   int processor) const {
    std::vector<Contributions> by_task;
    for (const Lane& lane : plan.lanes) {
      const std::vector<int> behind = operators_behind(table.operator_count(), lane.splits);
      std::vector<int> parts(table.operator_count(), 1);
      for (const Split& split : lane.splits) parts[split.op] = isize(split.parts);

      for (const Task& task : lane.tasks) {
        Contributions& own = by_task.emplace_back();
        if (task.processor != processor) continue;
        for (const int part : task.operators) {
          const int op = behind[part];
          own[times_of_[op][processor]] += table.ms[op][processor] / parts[op];
        }
      }
    }
    return by_task;
  }

  /// The slope of some tasks' time goes to their own operators, if they are on the processor. Any
  /// other goes to all that the processor runs.
  void share_out(const std::vector<double>& slopes, const CostTable& table, int processor,
                 Grid<double>& jacobian) const {
    for (int r = 0; r < isize(problem_.runs); ++r) {
      const FitProblem::Run& entry = problem_.runs[r];
      const std::vector<Contributions> by_task =
          contributions_by_task(table, entry.run->plan, processor);
      const auto shares_in = [&](const std::vector<int>& tasks) {
        Contributions shares;
        double total_ms = std::numeric_limits<double>::min();
        for (const int task : tasks) {
          for (const auto& [times, ms] : by_task[task]) {
            shares[times] += ms;
            total_ms += ms;
          }
        }
        for (auto& [times, share] : shares) share /= total_ms;
        return shares;
      };

      const Contributions of_all = shares_in(indices(isize(by_task)));
      for (int row = first_rows_[r]; const Observation& observation : entry.observations) {
        const Contributions own = shares_in(observation.tasks);
        for (const auto& [times, share] : own.empty() ? of_all : own) {
          add(slopes[row] * share, problem_.times[times].terms, jacobian[row]);
        }
        ++row;
      }
    }
  }

  const CostTable& start_;
  const FitProblem& problem_;
  Deadline deadline_;
  Loss loss_ = soft_absolute;
  /// By operator and processor: the index of its FittedTimes.
  Grid<int> times_of_;
  std::vector<int> timed_processors_;
  /// Each observation is a row. These are by run and by row.
  std::vector<int> first_rows_;
  std::vector<double> weights_;
};

}  // namespace

void FitProblem::add(double spread, decltype(FittedFigure::affects) affects,
                     decltype(FittedFigure::apply) apply) {
  if (std::ranges::none_of(runs, [&](const Run& entry) { return affects(entry.run->plan); }))
    return;
  figures.push_back({{new_unknown(spread)}, std::move(apply), std::move(affects)});
}

CostTable fit_table(const CostTable& start, const FitProblem& problem, const Deadline& deadline) {
  return TableFit(start, problem, deadline).solve();
}

std::vector<double> errors_of(const CostTable& table, const FitProblem& problem) {
  Predictor predictor(table);
  std::vector<double> errors;
  for (const FitProblem::Run& entry : problem.runs) {
    std::ranges::copy(predictor.errors(entry), std::back_inserter(errors));
  }
  return errors;
}

double shifted(double value, double shift) {
  return rounded(value * std::exp(shift), kFittedDigits);
}

double shifted_fraction(double fraction, double shift) {
  constexpr double kMargin = 0.02;
  const double inside = std::clamp(fraction, kMargin, 1 - kMargin);
  return rounded(inside / (inside + (1 - inside) * std::exp(-shift)), kFittedDigits);
}

bool uses_processor(const Plan& plan, int processor) {
  return std::ranges::any_of(plan.lanes, [&](const Lane& lane) {
    return std::ranges::find(lane.tasks, processor, &Task::processor) != lane.tasks.end();
  });
}

bool lowers_clock(const Plan& plan, const ClockDomain& domain) {
  return mhz_of(domain, plan.clocks) < domain.top_mhz();
}

}  // namespace parapipe
