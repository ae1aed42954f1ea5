#include "backends/onnxruntime/errors.h"

#include <optional>
#include <regex>
#include <vector>

#include "backends/engine_message.h"
#include "base/base.h"

namespace parapipe::ort {
namespace {

/// One way in which a message names a node, with the numbers of the groups that hold its type and
/// its name. The name's is 0 if there is none.
struct NodePattern {
  std::regex pattern;
  int type;
  int name;
};

constexpr const char* kFailedWhileRunning =
    R"(Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: )";

const std::vector<NodePattern>& node_patterns() {
  using std::regex;
  static const std::vector<NodePattern> patterns = {
      {regex(kFailedWhileRunning), 1, 2},
      {regex(R"(Node \((.*?)\) Op \((\w+)\))"), 2, 1},
      {regex(R"(implementation for (\w+)\(\d+\) node with name '(.*?)')"), 1, 2},
      {regex(R"re(In Node, \("(.*?)", (\w+),)re"), 2, 1},
      {regex(R"((?:operator|Optype) \((\w+)\).* in node \((.*?)\))"), 1, 2},
      {regex(R"((\S+)\(-?\d+\) is not a registered function)"), 1, 0},
  };
  return patterns;
}

/// A kind of error, known by its words. The first that matches is taken.
struct Diagnosis {
  std::regex words;
  const char* problem;
  const char* cure;
};

const std::vector<Diagnosis>& diagnoses() {
  using std::regex;
  static const std::vector<Diagnosis> known = {
      {regex("Unsupported model IR version|under development|official support for domain"),
       "is newer than this ONNX Runtime",
       "export it with an older opset and IR version, or name a newer library with --ort-library"},
      {regex("is not a registered function|No Op registered"),
       "is of a type that this ONNX Runtime does not know",
       "export the model with standard operators, or name a newer library with --ort-library"},
      {regex("Could not find an implementation"), "has no kernel for its element types",
       "export the model in float32, or name a newer library with --ort-library"},
      {regex("bad_alloc|Failed to allocate"), "ran out of memory",
       "check the sizes that the frame asks for, or use a smaller frame"},
      {regex("Type Error"), "is given a type that it does not take",
       "correct the model, or export it again"},
      {regex("ShapeInferenceError"), "has inputs whose sizes do not fit",
       "check any --shape, or export the model again"},
      {regex("out of (data )?(bounds|range)"), "was given an index that is out of range",
       "check the values of the frame's integer inputs"},
      {regex("verifying output|output shape verification"), "made an output of an unexpected size",
       "check the size of any buffer that was given for it"},
      {regex("[Ss]hape|broadcast|dimension|dim value"), "was given sizes that do not fit it",
       "check the frame's sizes; an exporter may have fixed one that the model declares as open"},
      {regex("invalid model|during initialization"),
       "has attributes or inputs that are not supported", "correct the model, or export it again"},
  };
  return known;
}

/// Control flow wraps the error of an inner node in its own, so the last node named is the cause.
std::optional<std::string> node_at_fault(const std::string& message) {
  for (const NodePattern& named : node_patterns()) {
    std::optional<std::string> node;
    for (std::sregex_iterator at(message.begin(), message.end(), named.pattern), end; at != end;
         ++at) {
      node = fmt::format("the {} node", at->str(named.type));
      if (named.name != 0 && at->length(named.name) > 0)
        *node += fmt::format(" '{}'", at->str(named.name));
    }
    if (node) return node;
  }
  return std::nullopt;
}

}  // namespace

std::string explain_error(std::string_view message) {
  static const std::regex our_tag(R"( #op\d+\.\d+)");  // see operator_tags.h
  static const std::regex failed_while_running(kFailedWhileRunning);

  std::string plain = std::regex_replace(plain_engine_message(message), our_tag, "");
  const std::optional<std::string> node = node_at_fault(plain);
  const std::string cause = std::regex_replace(plain, failed_while_running, "");

  for (const Diagnosis& diagnosis : diagnoses()) {
    if (!std::regex_search(cause, diagnosis.words)) continue;
    return fmt::format("{} {}; {}. ONNX Runtime says: {}", node.value_or("the model"),
                       diagnosis.problem, diagnosis.cure, cause);
  }
  if (!node) return plain;
  return fmt::format("{} failed; check the values that reach it. ONNX Runtime says: {}", *node,
                     cause);
}

}  // namespace parapipe::ort
