// Plans once where the tensors between a lane's pieces will lie, if their sizes are fixed.
//
// That saves an allocation for each tensor of each frame, and it lets a Concat cost nothing: the
// pieces that make its inputs write them straight into one buffer, end to end. The price is that
// every frame in flight holds all of its buffers, whether or not it is using them.
#pragma once

#include "compiler/forms.h"
#include "compiler/lowering.h"
#include "compiler/program.h"

namespace parapipe {

/// False for a lane with one task, and for one with so many tasks or frames in flight that planning
/// would take long or hold much idle memory.
bool is_worth_planning_buffers(const Lane& lane);

/// `lowered` holds all of the lane's tasks, and `tasks` says which of them feed which. The Concat
/// nodes that are no longer needed are taken out of its pieces, which may leave a piece with no
/// outputs. `forms` are those of the pieces as they were before.
BufferPlan plan_buffers(LoweredTasks& lowered, const Forms& forms, const Lane& lane,
                        const Dag& tasks, const std::vector<Processor>& processors);

}  // namespace parapipe
