// Runs of one cut at different clocks have nearly the same error, so a test on runs that are picked
// at random would flatter the fit. Whole cuts are held out instead, a few at a time, until each has
// been predicted by a table that has not seen it.
#include "calibration/calibrate.h"

#include <future>

#include "base/stats.h"
#include "base/text.h"
#include "calibration/power_fit.h"
#include "calibration/table_fit.h"
#include "calibration/time_fit.h"
#include "schedule/simulate.h"

namespace parapipe {
namespace {

constexpr int kFolds = 5;

/// A run that is off by more than this factor, and by more than so many times the median error, is
/// named to the user.
constexpr double kSuspectFactor = 1.35;
constexpr double kSuspectInMedians = 5;

using Fit = std::function<CostTable(const std::vector<MeasuredRun>&)>;
using Predictions = std::vector<std::optional<Prediction>>;

/// For each run, what the runs that are held out together have in common.
struct HeldOutGroups {
  std::string noun;
  std::vector<int> numbers;

  int count() const { return std::ranges::max(numbers) + 1; }
};

HeldOutGroups settings_of(const std::vector<MeasuredRun>& runs) {
  return {"setting", number_the_cuts(runs, /*by_clocks=*/true)};
}

HeldOutGroups cuts_or_else_settings(const std::vector<MeasuredRun>& runs) {
  HeldOutGroups cuts{"cut", number_the_cuts(runs)};
  return cuts.count() > 1 ? cuts : settings_of(runs);
}

Predictions predict_all(const CostTable& table, const std::vector<MeasuredRun>& runs) {
  Predictions predictions;
  predictions.reserve(runs.size());
  for (const MeasuredRun& run : runs) predictions.emplace_back(predict(table, run.plan));
  return predictions;
}

/// The folds are fitted side by side, and each fills in the predictions of its own runs.
Predictions predict_held_out(const Fit& fit, const std::vector<MeasuredRun>& runs,
                             const HeldOutGroups& groups) {
  Predictions predictions(runs.size());
  const auto predict_fold = [&](int fold) {
    std::vector<MeasuredRun> others;
    std::vector<int> own;
    for (int r = 0; r < isize(runs); ++r) {
      if (groups.numbers[r] % kFolds == fold) {
        own.push_back(r);
      } else {
        others.push_back(runs[r]);
      }
    }
    if (own.empty() || others.empty()) return;

    const CostTable table = fit(others);
    for (const int r : own) predictions[r] = predict(table, runs[r].plan);
  };

  std::vector<std::future<void>> folds;
  for (const int fold : indices(kFolds)) {
    folds.push_back(std::async(std::launch::async, predict_fold, fold));
  }
  for (std::future<void>& fold : folds) fold.get();
  return predictions;
}

std::optional<double> figure_of(const std::string& figure, const RunFigures& figures) {
  if (figure == "fps") return figures.fps;
  return figure == "watts" ? figures.watts : figures.latency_ms;
}

std::optional<double> figure_of(const std::string& figure, const std::optional<Prediction>& known) {
  if (!known) return std::nullopt;
  RunFigures figures{known->fps, known->latency_ms};
  if (known->energy_mj) figures.watts = known->power_w();
  return figure_of(figure, figures);
}

template <typename Member>
std::optional<double> rmspe(const std::vector<Accuracy::Point>& points, Member prediction) {
  std::vector<double> squares;
  for (const Accuracy::Point& point : points) {
    const std::optional<double> predicted = point.*prediction;
    if (predicted) squares.push_back(std::pow(*predicted / point.measured - 1, 2));
  }
  if (squares.empty()) return std::nullopt;
  return std::sqrt(sum(squares) / isize(squares));
}

/// Fits without each group in turn, and adds the accuracy of those figures that any run has.
void assess(const std::vector<std::string>& figures, const CostTable& start, const Fit& fit,
            const std::vector<MeasuredRun>& runs, const HeldOutGroups& groups,
            Calibration& result) {
  const Predictions before = predict_all(start, runs);
  const Predictions fitted = predict_all(result.table, runs);
  const Predictions held_out = predict_held_out(fit, runs, groups);

  for (const std::string& figure : figures) {
    Accuracy accuracy{figure, groups.noun, groups.count()};
    for (int r = 0; r < isize(runs); ++r) {
      const std::optional<double> measured = figure_of(figure, runs[r].measured);
      if (!measured) continue;
      accuracy.points.push_back({runs[r].line, *measured, figure_of(figure, before[r]),
                                 figure_of(figure, fitted[r]).value(),
                                 figure_of(figure, held_out[r])});
    }
    if (accuracy.points.empty()) continue;

    accuracy.error_before = rmspe(accuracy.points, &Accuracy::Point::before);
    accuracy.error_fitted = rmspe(accuracy.points, &Accuracy::Point::fitted).value();
    accuracy.error_held_out = rmspe(accuracy.points, &Accuracy::Point::held_out);
    result.accuracies.push_back(std::move(accuracy));
  }
}

std::vector<int> suspect_lines(const std::vector<Accuracy>& accuracies) {
  std::vector<int> lines;
  for (const Accuracy& accuracy : accuracies) {
    std::vector<double> errors;
    errors.reserve(accuracy.points.size());
    for (const Accuracy::Point& point : accuracy.points) {
      errors.push_back(std::abs(std::log(point.fitted / point.measured)));
    }
    const double most = std::max(std::log(kSuspectFactor), kSuspectInMedians * median(errors));
    for (int i = 0; i < isize(errors); ++i) {
      if (errors[i] > most) intern(lines, accuracy.points[i].line);
    }
  }
  std::ranges::sort(lines);
  return lines;
}

void list_gaps(const std::vector<MeasuredRun>& runs, bool has_power, Calibration& result) {
  const CostTable& table = result.table;
  for (int p = 0; p < table.processor_count(); ++p) {
    const auto uses_it = [&](const MeasuredRun& run) { return uses_processor(run.plan, p); };
    if (std::ranges::none_of(runs, uses_it)) result.unused.push_back(table.processors[p].name);

    const auto lacks_energy = [&](int op) {
      return table.can_run(op, p) && std::isnan(table.mj[op][p]);
    };
    if (has_power && std::ranges::any_of(indices(table.operator_count()), lacks_energy)) {
      result.without_energy.push_back(table.processors[p].name);
    }
  }
}

}  // namespace

Calibration calibrate(const CostTable& start, const std::vector<MeasuredRun>& runs,
                      const Progress& progress) {
  std::vector<MeasuredRun> with_power = runs;
  std::erase_if(with_power, [](const MeasuredRun& run) { return !run.measured.watts; });

  progress("fitting the table to {}", counted(isize(runs), "run"));
  const Fit fit_times_to = [&](const auto& some) {
    return fit_times(start, some, StartingTable::kAny);
  };
  const CostTable timed = fit_times_to(runs);
  const Fit fit_power_to = [&](const auto& some) { return fit_power(timed, some); };
  Calibration result{.table = fit_power_to(with_power), .run_count = isize(runs)};
  result.table.origin.source = "calibrated";
  throw_if_interrupted();

  if (runs.size() > 1) progress("fitting it again without some of them, to predict those");
  assess({"fps", "latency_ms"}, start, fit_times_to, runs, cuts_or_else_settings(runs), result);

  // A cut on one processor may be all that is known of that processor's power, so only a setting
  // of its clocks is held out, with all its repeats.
  if (!with_power.empty()) {
    assess({"watts"}, start, fit_power_to, with_power, settings_of(with_power), result);
  }
  throw_if_interrupted();

  result.suspect_lines = suspect_lines(result.accuracies);
  list_gaps(runs, !with_power.empty(), result);
  return result;
}

}  // namespace parapipe
