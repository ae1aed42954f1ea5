// The `exec` command, which runs a Python program with parapipe's session in place of ONNX
// Runtime's.
#pragma once

#include <parapipe/commands.h>

#include <functional>
#include <string>
#include <vector>

namespace parapipe::cli {

/// Becomes the program. It returns only by throwing InputError.
[[noreturn]] void exec_program(std::vector<std::string> words);

/// Is given a model's file, and options that name its frames.
using ModelTuner = std::function<void(const std::string& model, const commands::Options& options)>;

/// Runs the program with its sessions recording what they are given, and then calls `tune` for each
/// model that had no plans. Returns the program's exit status.
int record_and_tune(std::vector<std::string> words, const commands::Options& options,
                    const ModelTuner& tune);

}  // namespace parapipe::cli
