// Runs ncnn's parallel loops on our own teams.
//
// ncnn is compiled for OpenMP, and uses nothing of it but `parallel for`. The compiler turns such a
// loop into one call of the OpenMP library, and the loop's body asks that library which share of
// the iterations is its own. This module defines those few functions itself, and links no OpenMP
// library. So ncnn starts no threads, none of which could then spin on another engine's core. The
// body is told that there are several times as many threads as cores, which makes each of those
// shares a chunk that any member of the team can take.
#pragma once

#include "backends/layer_module.h"

namespace parapipe::ncnn_module {

/// While one exists, the loops that its thread starts are shared among the team. At all other times
/// the thread runs them by itself.
class LoopsOnTeam {
 public:
  explicit LoopsOnTeam(layers::Team& team);
  LoopsOnTeam(const LoopsOnTeam&) = delete;
  LoopsOnTeam& operator=(const LoopsOnTeam&) = delete;
  ~LoopsOnTeam();
};

/// A parallel loop of our own, from 0 up to `count`.
void share_iterations(int count, const std::function<void(int)>& body);

}  // namespace parapipe::ncnn_module
