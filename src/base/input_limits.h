// The limits on the size of what parapipe accepts. They are all far above real use, and exist so
// that a damaged file gives an error instead of exhausting memory. docs/formats.md lists them.
#pragma once

#include <cstddef>

namespace parapipe {

inline constexpr size_t kLargestJsonBytes = size_t{128} << 20;
inline constexpr int kMostJsonValues = 5'000'000;
inline constexpr int kDeepestJson = 32;
inline constexpr size_t kLargestFrameBytes = size_t{2} << 30;
inline constexpr int kMostPixels = 250'000'000;
inline constexpr int kHighestRank = 32;
inline constexpr int kMostOperators = 500'000;
inline constexpr int kMostProcessors = 512;
inline constexpr int kMostUnits = 256;
inline constexpr int kMostFramesInFlight = 1024;
inline constexpr int kMostClockSteps = 256;
inline constexpr int kMostRuns = 10'000;
inline constexpr int kMostStreams = 64;
inline constexpr double kLowestFps = 1e-4;
inline constexpr double kHighestFps = 1e6;
inline constexpr int kMostFramesPerResult = 250;

}  // namespace parapipe
