#include "calibration/least_squares.h"

#include <unsupported/Eigen/LevenbergMarquardt>

namespace parapipe {
namespace {

/// The problem in the form that Eigen asks for. The last rows are the priors.
class WithPriors : public Eigen::DenseFunctor<double> {
 public:
  WithPriors(const Residuals& residuals, int unknowns)
      : DenseFunctor(unknowns, residuals.count + unknowns), residuals_(residuals) {}

  int operator()(const InputType& x, ValueType& values) const {
    const std::vector<double> own = residuals_.values({x.begin(), x.end()});
    std::ranges::copy(own, values.begin());
    values.tail(x.size()) = x;
    return 0;
  }

  int df(const InputType& x, JacobianType& jacobian) const {
    const std::optional<Grid<double>> own = residuals_.derivatives({x.begin(), x.end()});
    if (!own) return -1;
    for (int row = 0; row < residuals_.count; ++row) {
      std::ranges::copy((*own)[row], jacobian.row(row).begin());
    }
    jacobian.bottomRows(x.size()).setIdentity();
    return 0;
  }

 private:
  const Residuals& residuals_;
};

}  // namespace

std::vector<double> least_squares(const Residuals& residuals, std::vector<double> unknowns,
                                  const Deadline& deadline) {
  constexpr int kMostEvaluations = 60;
  constexpr double kLeastGain = 1e-3;
  // All unknowns have one scale, and the first step may move them by this much in it.
  constexpr double kFirstStep = 1;

  WithPriors problem(residuals, isize(unknowns));
  Eigen::LevenbergMarquardt<WithPriors> solver(problem);
  solver.setMaxfev(kMostEvaluations);
  solver.setFtol(kLeastGain);
  solver.setFactor(kFirstStep);
  solver.setExternalScaling(true);
  solver.diag().setOnes(isize(unknowns));

  namespace status = Eigen::LevenbergMarquardtSpace;
  Eigen::VectorXd x = Eigen::VectorXd::Map(unknowns.data(), isize(unknowns));
  ensure(solver.minimizeInit(x) == status::NotStarted, "the solver takes the problem");
  bool is_running = true;
  while (is_running && !deadline.passed())
    is_running = solver.minimizeOneStep(x) == status::Running;
  return {x.begin(), x.end()};
}

}  // namespace parapipe
