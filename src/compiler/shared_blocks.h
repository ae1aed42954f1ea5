// Decides which images pass between tasks in blocks of channels, so that neither side converts
// them.
//
// Several engines compute on Layout::kChannelBlocks. Where their blocks are of one size, and an
// image's channels fill whole blocks, the bytes that one engine writes are those that the next
// reads. An engine that optimises its tasks has to know of such ports beforehand. One that compiles
// portable pieces is told afterwards, in the forms of their ports.
#pragma once

#include <string>
#include <vector>

#include "compiler/lowering.h"

namespace parapipe {

/// Whether a tensor of this type can pass in blocks of so many channels, which may be 0.
bool fills_whole_blocks(const TensorType& type, int block);

/// The tensors between the job's tasks and the lane's others that all of those could take in
/// blocks.
std::vector<std::string> ports_to_share(const LoweringJob& job);

/// Adds to the layouts of a whole lane each image that only portable pieces make and read, and that
/// they can all take in blocks. `blocks` is as LoweringJob::channel_blocks.
void share_blocks_among_portable_pieces(LoweredTasks& lane, const std::vector<int>& blocks);

}  // namespace parapipe
