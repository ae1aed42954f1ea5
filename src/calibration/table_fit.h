// Moves some figures of a cost table until the simulator's predictions agree with measured runs.
// time_fit.h and power_fit.h say which figures, and by how much they are expected to be off.
#pragma once

#include <functional>
#include <vector>

#include "base/clock.h"
#include "calibration/observations.h"

namespace parapipe {

/// A figure of the table that the fit may shift. A shift is in logarithms, or in logits for a
/// fraction, so that no shift can make the figure invalid.
struct FittedFigure {
  /// The shift is a sum of unknowns, each times its spread. Figures that share an unknown are
  /// expected to be off together, so the runs of one also inform the others.
  struct Term {
    int unknown;
    double spread;
  };
  std::vector<Term> terms;

  /// Applies the shift to a table that still has the figure's first value.
  std::function<void(double shift, CostTable& table)> apply;
  /// Whether a plan's predictions may depend on it.
  std::function<bool(const Plan& plan)> affects;
};

/// The times of some operators on one processor, which a shift scales alike, with their energies.
struct FittedTimes {
  int processor;
  std::vector<int> operators;
  std::vector<FittedFigure::Term> terms;
};

struct FitProblem {
  struct Run {
    const MeasuredRun* run;
    std::vector<Observation> observations;
    /// 1 for a run that is as sure as usual, and less for one that says less.
    double weight = 1;
  };

  /// Returns a term of a new unknown.
  FittedFigure::Term new_unknown(double spread) { return {unknown_count++, spread}; }
  /// Adds a figure with an unknown of its own, unless it affects none of the runs.
  void add(double spread, decltype(FittedFigure::affects) affects,
           decltype(FittedFigure::apply) apply);

  std::vector<Run> runs;
  std::vector<FittedTimes> times;
  std::vector<FittedFigure> figures;
  int unknown_count = 0;
};

/// Returns the table with the shifts that fit best, or the best that were found by the deadline. A
/// few runs that are far off have almost no effect.
CostTable fit_table(const CostTable& start, const FitProblem& problem, const Deadline& deadline);

/// The errors of a table on the problem's observations, run after run, as log_error() gives them.
std::vector<double> errors_of(const CostTable& table, const FitProblem& problem);

/// A value after a shift, in as many digits as are worth writing. A fraction is first moved away
/// from 0 and 1, where it has no logit.
double shifted(double value, double shift);
double shifted_fraction(double fraction, double shift);

// For FittedFigure::affects.
bool uses_processor(const Plan& plan, int processor);
bool lowers_clock(const Plan& plan, const ClockDomain& domain);

}  // namespace parapipe
