// What a runner does when it is given no plan.
#pragma once

#include <memory>

#include "runtime/setup.h"

namespace parapipe {

/// The folder in the user's cache for the plans of this model's file, on this machine's allowed
/// CPUs and with these devices. It need not exist. It is empty if the user has no cache folder.
/// Throws InputError if the file cannot be read.
Path cache_folder_for_plans(const Path& model, const Devices& devices);

/// Starts the uncut model on a team of all cores, which takes no measuring.
std::unique_ptr<Pipeline> start_uncut(const Path& model, const Platform& platform);

/// Starts the plans in the cache, or the uncut model if there are none or they no longer load.
std::unique_ptr<Pipeline> start_without_plan(const Path& model, const Platform& platform);

}  // namespace parapipe
