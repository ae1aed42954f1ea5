// Decides which candidates are still worth more trials, and what their trials say.
//
// A machine's speed drifts by more than good plans differ. So candidates run in rounds, and are
// compared within the rounds that both took part in, or else through those that both have met. One
// drops out as soon as those show that it is not going to beat the leader by anything worth having.
// The time then goes to the close ones.
#pragma once

#include <map>
#include <vector>

namespace parapipe {

/// By round, a figure of which less is better: a latency, or the time between frames.
using RoundScores = std::map<int, double>;

/// For each round, the factor by which all scores in it were above their usual level.
std::map<int, double> slowness_of_rounds(const std::vector<RoundScores>& candidates);

/// The positions of the leader, which comes first, and of those who could still turn out better.
/// Candidates with no score take no part.
std::vector<int> contenders(const std::vector<RoundScores>& candidates);

}  // namespace parapipe
