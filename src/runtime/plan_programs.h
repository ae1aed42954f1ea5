// Compiles all the lanes of a plan, at its start and again whenever a frame or a fork calls for it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/compiler.h"

namespace parapipe {

/// One for each lane of a plan.
using Programs = std::vector<Program>;

/// The plan must be valid for the scope, whose operators are those of the compiler's model.
Programs compile_plan(Compiler& compiler, const PlanScope& scope, const Plan& plan);

/// The same for frames that feed these of the model's inputs with defaults.
///
/// A split or an accelerator may rely on a default being constant. Such a lane then runs the uncut
/// model on its cores instead, and the user is warned.
Programs compile_for_fed_defaults(const Compiler& compiler, const PlanScope& scope,
                                  const Plan& plan, const std::vector<std::string>& fed);

/// Gives a compiler for the model of a plan that is loaded already. Throws InputError if it cannot.
using CompilerSource = std::function<Compiler()>;

/// A source that holds the compiler's model, with all its weights.
CompilerSource source_in_memory(const Compiler& compiler);

/// The programs that a forked child should run, given its parent's. They are the same ones if all
/// their pieces still work, so that all children share the parent's memory. Throws RunError if an
/// engine cannot be used after a fork.
std::shared_ptr<const Programs> programs_for_child(std::shared_ptr<const Programs> parents,
                                                   const PlanScope& scope, const Plan& plan,
                                                   const CompilerSource& compilers);

}  // namespace parapipe
