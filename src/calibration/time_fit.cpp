#include "calibration/time_fit.h"

#include <map>
#include <set>

#include "base/stats.h"
#include "calibration/table_fit.h"
#include "formats/parts.h"
#include "schedule/cost_model.h"

namespace parapipe {
namespace {

/// The spread of a figure of which the table says nothing: a factor of 4.5 either way.
constexpr double kSpreadOfAGuess = 1.5;

/// The spreads of the factors by which an operator's time is off, in misfits of the whole table:
/// those that it shares with its processor and with its segment, and its own.
constexpr double kSharedSpread = 1.5;
constexpr double kOwnSpread = 0.7;

/// What the fit starts from where the table has 0, which has no logarithm. The times are fractions
/// of a typical run's period for each task.
constexpr double kGuessedSensitivity = 0.03;
constexpr double kGuessedOverhead = 0.003;

/// Profiling cannot tell a smaller sensitivity from noise.
constexpr double kLeastSensitivityOfACore = 0.01;

/// What a cut may cost, as a fraction of the mean task of the run that has the shortest ones.
constexpr double kSpreadOfCuts = 0.3;
/// Filling a cache and waking a core take no longer for a long task, so that mean is capped.
constexpr double kLongestTaskForCutsMs = 1;

/// The runs of one cut share most of their error, so together they count as at most this many.
constexpr double kMostRunsOfACut = 8;

std::vector<FitProblem::Run> weighted_runs(const std::vector<MeasuredRun>& runs,
                                           const std::vector<int>& segments) {
  const std::vector<int> cuts = number_the_cuts(runs);
  std::map<int, int> run_counts;
  for (const int cut : cuts) ++run_counts[cut];

  std::vector<FitProblem::Run> weighted;
  weighted.reserve(runs.size());
  for (int r = 0; r < isize(runs); ++r) {
    const double share = std::min(1.0, kMostRunsOfACut / run_counts[cuts[r]]);
    weighted.push_back(
        {&runs[r], observed_times(runs[r], segments), std::sqrt(share * runs[r].trust)});
  }
  return weighted;
}

/// How far the table is from the runs, apart from a factor that is common to them all. A table is
/// trusted only that far, so a crude one gives way, and a good one keeps its proportions.
double misfit_of(const CostTable& table, const FitProblem& problem) {
  constexpr double kLeastMisfit = 0.05;
  constexpr double kMostMisfit = 0.7;
  constexpr double kDeviationInMedians = 1.48;

  std::vector<double> errors = errors_of(table, problem);
  for (int row = 0; const FitProblem::Run& entry : problem.runs) {
    errors[row] = -errors[row];  // a run starts with its frame rate, and all the rest are times
    row += isize(entry.observations);
  }
  const double common = median(errors);
  for (double& error : errors) error = std::abs(error - common);
  return std::clamp(kDeviationInMedians * median(errors), kLeastMisfit, kMostMisfit);
}

/// The pairs of different processors, from and to, between which the plan passes a tensor.
std::set<std::pair<int, int>> links_of(const Plan& plan, const CostTable& table) {
  std::set<std::pair<int, int>> links;
  for (const Lane& lane : plan.lanes) {
    const PlanScope scope = with_parts(static_cast<const PlanScope&>(table), lane.splits);
    const Dag tasks = task_graph(lane.tasks, scope.dag);
    for (const Edge& edge : tasks.edges()) {
      const int from = lane.tasks[edge.from].processor;
      const int to = lane.tasks[edge.to].processor;
      if (from != to) links.emplace(from, to);
    }
  }
  return links;
}

/// Whether the plan uses the processor, and also one that can work at the same time.
bool has_company(const Plan& plan, int processor, const CostTable& table) {
  const auto has_other_units = [&](const Lane& lane) {
    return std::ranges::any_of(
        lane.tasks, [&](const Task& task) { return !table.overlap(processor, task.processor); });
  };
  return uses_processor(plan, processor) && std::ranges::any_of(plan.lanes, has_other_units);
}

/// Processors that move together in the fit.
using Group = std::vector<int>;

/// Profiling times only one of each set of twins, and gives its costs to the others. So here, twins
/// are the processors that the table describes alike.
std::vector<Group> groups_of_twins(const CostTable& table) {
  std::map<std::tuple<EngineChoice, std::string, std::vector<double>>, Group> by_costs;
  for (int p = 0; const Processor& processor : table.processors) {
    std::vector<double> times_ms(table.operator_count());
    for (int op = 0; op < table.operator_count(); ++op) times_ms[op] = table.ms[op][p];
    by_costs[{processor.engine, processor.kind, times_ms}].push_back(p++);
  }

  std::vector<Group> groups;
  groups.reserve(by_costs.size());
  for (auto& [costs, twins] : by_costs) groups.push_back(std::move(twins));
  return groups;
}

class TimeProblem {
 public:
  TimeProblem(const CostTable& table, const std::vector<MeasuredRun>& runs, StartingTable kind)
      : table_(table),
        runs_(runs),
        is_just_profiled_(kind == StartingTable::kJustProfiled),
        segments_(fitted_segments(table.dag)),
        problem_{.runs = weighted_runs(runs, segments_)},
        misfit_(misfit_of(table, problem_)) {
    std::vector<double> periods_ms;
    periods_ms.reserve(runs.size());
    for (const MeasuredRun& run : runs) {
      int tasks = 0;
      for (const Lane& lane : run.plan.lanes) tasks += isize(lane.tasks);
      periods_ms.push_back(1000 / run.measured.fps / tasks);
    }
    guessed_overhead_ms_ = kGuessedOverhead * median(periods_ms);
    scale_of_cuts_ms_ = std::min(std::ranges::min(periods_ms), kLongestTaskForCutsMs);
  }

  FitProblem build() && {
    const std::vector<int> processors = indices(table_.processor_count());
    const std::vector<Group> groups =
        is_just_profiled_ ? groups_of_twins(table_) : singly(processors);
    add_operators(groups);
    add_links();
    for (const int p : processors) add_overheads(p);
    add_cost_of_cuts();

    if (is_just_profiled_) add_contention_of_all_cores();
    for (const int p : processors) {
      if (!is_just_profiled_ || is_accelerator(table_.processors[p])) add_contention(p);
      for (int d = 0; d < isize(table_.clocks); ++d) add_clock_share(d, p);
    }
    return std::move(problem_);
  }

 private:
  /// For a figure beside the operators' times, which a table knows less well than those.
  double spread_of(double value) const {
    constexpr double kInMisfits = 5;
    return value > 0 ? std::min(kInMisfits * misfit_, kSpreadOfAGuess) : kSpreadOfAGuess;
  }

  /// The single cores and teams that a figure of all cores moves.
  Group cores_to_fit() const {
    Group cores;
    for (int p = 0; p < table_.processor_count(); ++p) {
      const auto uses_it = [p](const MeasuredRun& run) { return uses_processor(run.plan, p); };
      if (is_accelerator(table_.processors[p])) continue;
      if (is_just_profiled_ || std::ranges::any_of(runs_, uses_it)) cores.push_back(p);
    }
    return cores;
  }

  Grid<char> operators_seen() const {
    Grid<char> is_seen(table_.operator_count(), table_.processor_count(), 0);
    for (const MeasuredRun& run : runs_) {
      for (const Lane& lane : run.plan.lanes) {
        const std::vector<int> behind = operators_behind(table_.operator_count(), lane.splits);
        for (const Task& task : lane.tasks) {
          for (const int op : task.operators) is_seen[behind[op]][task.processor] = 1;
        }
      }
    }
    return is_seen;
  }

  /// A time is off by the product of four factors: one for the whole table, one for its processor,
  /// one for its segment on any processor, and one of its own. The first three let runs say
  /// something of cuts that they do not have.
  void add_operators(const std::vector<Group>& groups) {
    const Grid<char> is_seen = operators_seen();
    const FittedFigure::Term of_table = problem_.new_unknown(kSpreadOfAGuess);
    std::vector<FittedFigure::Term> of_segments(std::ranges::max(segments_) + 1);
    for (FittedFigure::Term& term : of_segments)
      term = problem_.new_unknown(kSharedSpread * misfit_);

    for (const Group& group : groups) {
      std::map<std::pair<int, bool>, std::vector<int>> alike;  // by segment, and whether seen
      for (int op = 0; op < table_.operator_count(); ++op) {
        const bool was_seen =
            std::ranges::any_of(group, [&](int p) { return is_seen[op][p] != 0; });
        if (was_seen || is_just_profiled_) alike[{segments_[op], was_seen}].push_back(op);
      }
      if (alike.empty()) continue;

      const FittedFigure::Term of_processor = problem_.new_unknown(kSharedSpread * misfit_);
      for (const auto& [key, operators] : alike) {
        const auto [segment, was_seen] = key;
        std::vector terms = {of_table, of_processor, of_segments[segment]};
        if (was_seen) terms.push_back(problem_.new_unknown(kOwnSpread * misfit_));
        for (const int p : group) problem_.times.push_back({p, operators, terms});
      }
    }
  }

  /// The fixed delays of the two directions between two processors move by one factor.
  void add_links() {
    struct Use {
      std::set<const Plan*> plans;
      std::set<std::pair<int, int>> directions;
    };
    std::map<std::pair<int, int>, Use> uses;  // by the two ends, lower number first
    for (const MeasuredRun& run : runs_) {
      for (const auto& [from, to] : links_of(run.plan, table_)) {
        Use& use = uses[std::minmax(from, to)];
        use.plans.insert(&run.plan);
        use.directions.emplace(from, to);
        if (is_just_profiled_) use.directions.emplace(to, from);
      }
    }

    for (const auto& [ends, use] : uses) {
      const auto [a, b] = *use.directions.begin();
      problem_.add(
          spread_of(table_.links[a][b].fixed_ms),
          [plans = use.plans](const Plan& plan) { return plans.contains(&plan); },
          [directions = use.directions, guess = guessed_overhead_ms_](double shift,
                                                                      CostTable& table) {
            for (const auto& [from, to] : directions) {
              double& ms = table.links[from][to].fixed_ms;
              ms = shifted(ms > 0 ? ms : guess, shift);
            }
          });
    }
  }

  void add_overheads(int p) {
    const Processor& processor = table_.processors[p];
    problem_.add(
        spread_of(processor.task_ms), [p](const Plan& plan) { return uses_processor(plan, p); },
        [p, guess = guessed_overhead_ms_](double shift, CostTable& table) {
          double& ms = table.processors[p].task_ms;
          ms = shifted(ms > 0 ? ms : guess, shift);
        });

    if (processor.copy_ms_per_mb == 0) return;
    problem_.add(
        spread_of(processor.copy_ms_per_mb),
        [p](const Plan& plan) {
          const auto has_splits = [](const Lane& lane) { return !lane.splits.empty(); };
          return uses_processor(plan, p) && std::ranges::any_of(plan.lanes, has_splits);
        },
        [p](double shift, CostTable& table) {
          double& ms_per_mb = table.processors[p].copy_ms_per_mb;
          ms_per_mb = shifted(ms_per_mb, shift);
        });
  }

  /// A task of a real model starts with cold caches, and often on a core that was asleep. That can
  /// cost many times the dispatch overhead which profiling finds on a small chain, so no factor on
  /// that overhead would reach it. It is one further time, for each task on any core.
  void add_cost_of_cuts() {
    const auto has_cuts = [](const Plan& plan) {
      return std::ranges::any_of(plan.lanes, [](auto& lane) { return lane.tasks.size() > 1; });
    };
    problem_.add(
        kSpreadOfCuts, has_cuts,
        [cores = cores_to_fit(), scale_ms = scale_of_cuts_ms_](double shift, CostTable& table) {
          if (shift <= 0) return;
          for (const int p : cores) {
            double& ms = table.processors[p].task_ms;
            ms = shifted(ms + shift * scale_ms, 0);
          }
        });
  }

  void add_contention_of_all_cores() {
    const Group cores = cores_to_fit();
    const auto affects = [cores, &table = table_](const Plan& plan) {
      return std::ranges::any_of(cores, [&](int p) { return has_company(plan, p, table); });
    };
    problem_.add(kSpreadOfAGuess, affects, [cores](double shift, CostTable& table) {
      for (const int p : cores) {
        double& value = table.processors[p].contention.sensitivity;
        value = shifted(std::max(value, kLeastSensitivityOfACore), shift);
      }
    });
  }

  void add_contention(int p) {
    const auto affects = [p, &table = table_](const Plan& plan) {
      return has_company(plan, p, table);
    };
    const double known = sensitivity(table_, p);
    problem_.add(spread_of(known), affects, [p, known](double shift, CostTable& table) {
      table.processors[p].contention.sensitivity =
          shifted(known > 0 ? known : kGuessedSensitivity, shift);
    });
    const double stated = table_.processors[p].contention.pressure.value_or(0);
    problem_.add(spread_of(stated) / 2, affects, [p](double shift, CostTable& table) {
      table.processors[p].contention.pressure = shifted(pressure(table, p), shift);
    });
  }

  /// A processor may also follow a clock that is not its own: that of its driver's core, or of a
  /// cluster whose cache or bus it goes through.
  void add_clock_share(int d, int p) {
    const ClockDomain& domain = table_.clocks[d];
    const bool is_stated = domain.shares[p] != unit_shares(domain, table_.processors)[p];
    problem_.add(
        spread_of(is_stated ? 1 : 0),
        [p, &domain](const Plan& plan) {
          return lowers_clock(plan, domain) && uses_processor(plan, p);
        },
        [d, p](double shift, CostTable& table) {
          double& share = table.clocks[d].shares[p];
          share = shifted_fraction(share, shift);
        });
  }

  const CostTable& table_;
  const std::vector<MeasuredRun>& runs_;
  bool is_just_profiled_;
  std::vector<int> segments_;
  FitProblem problem_;
  double misfit_;
  double guessed_overhead_ms_ = 0;
  double scale_of_cuts_ms_ = 0;
};

}  // namespace

CostTable fit_times(const CostTable& start, const std::vector<MeasuredRun>& runs,
                    StartingTable kind, const Deadline& deadline) {
  if (deadline.passed()) return start;
  return fit_table(start, TimeProblem(start, runs, kind).build(), deadline);
}

}  // namespace parapipe
