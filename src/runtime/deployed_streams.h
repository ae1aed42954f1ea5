// From a deployment's streams to pipelines that share one scheduler.
#pragma once

#include <memory>
#include <vector>

#include "base/text.h"
#include "formats/workload.h"
#include "runtime/setup.h"

namespace parapipe {

/// Checks each stream's plan against its model and this machine. `plans` has one for each stream.
/// Streams that share a model's file read it once. Throws InputError, naming the stream.
std::vector<BoundPlan> bind_streams(const Workload& streams, const std::vector<JsonValue>& plans,
                                    const Platform& platform);
/// The same with the plan files that the streams name.
std::vector<BoundPlan> bind_streams(const Workload& streams, const Platform& platform);

using Pipelines = std::vector<std::unique_ptr<Pipeline>>;

/// Compiles them. Streams that share a model hold its weights once.
Pipelines start_streams(const Workload& streams, const std::vector<BoundPlan>& plans,
                        const Platform& platform);

/// Runs `work`, and puts the stream's name before the message of any InputError.
template <typename Work>
auto naming_the_stream(const StreamSpec& stream, Work work) {
  return naming_errors(fmt::format("stream '{}'", stream.name), work);
}

}  // namespace parapipe
