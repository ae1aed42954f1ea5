// What `calibrate` prints, and its plot.
#pragma once

#include "base/files.h"
#include "calibration/calibrate.h"
#include "report/rendering.h"

namespace parapipe {

/// `costs` and `plot` are the files that were written. `plot` is empty if there is none.
Rendering render_calibration(const Calibration& calibration, const Path& costs, const Path& plot);

/// An SVG picture of predicted against measured, with a panel for each figure.
std::string calibration_plot(const Calibration& calibration);

}  // namespace parapipe
