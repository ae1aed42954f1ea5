#include "tuner/profile/modelled.h"

#include <strings.h>

#include "base/stats.h"
#include "onnx/demands.h"
#include "onnx/work.h"
#include "tuner/profile/empty_table.h"

namespace parapipe {
namespace {

constexpr int kModelledDigits = 5;

double time_ms(const Work& work, const Rates& rates) {
  constexpr double kGigaPerMs = 1e6;
  if (work.bytes == 0 && work.flops == 0) return 0;  // it only changes how a tensor is seen
  return rates.operator_ms + ((work.flops - work.flops_3x3) / rates.gflops +
                              work.flops_3x3 / rates.gflops_3x3 + work.bytes / rates.gb_per_s) /
                                 kGigaPerMs;
}

/// A type in the wrong case would match nothing, and leave the operator on that processor.
void check_case(const Soc& soc, int processor, const std::set<std::string>& node_types) {
  for (const std::string& lacked : soc.rates[processor]->lacks) {
    for (const std::string& type : node_types) {
      if (lacked == type || ::strcasecmp(lacked.c_str(), type.c_str()) != 0) continue;
      soc.entries[processor]["rates"]["lacks"].refuse_here(
          fmt::format("'{}' is spelt '{}' in the model", lacked, type));
    }
  }
}

bool is_gpu_or_npu(const Processor& processor) {
  const char* kind = processor.kind.c_str();
  return ::strcasecmp(kind, "gpu") == 0 || ::strcasecmp(kind, "npu") == 0;
}

/// The processors that are taken to run an operator. One that needs a general processor goes to a
/// GPU or an NPU only if the file has nothing else for it, since the file may describe only them.
std::vector<int> processors_that_meet(const Demands& demands, const Soc& soc) {
  const auto is_demanded = [&](const std::string& type) {
    return demands.node_types.contains(type) || demands.functions.contains(type);
  };
  std::vector<int> able;
  std::vector<int> general;
  for (int p = 0; p < isize(soc.processors); ++p) {
    check_case(soc, p, demands.node_types);
    if (std::ranges::any_of(soc.rates[p]->lacks, is_demanded)) continue;
    able.push_back(p);
    if (!is_gpu_or_npu(soc.processors[p])) general.push_back(p);
  }
  return demands.needs_general_processor && !general.empty() ? general : able;
}

}  // namespace

CostTable model_costs(Compiler& compiler, const Soc& soc, const Frame& frame) {
  const Model& model = compiler.model();
  for (int p = 0; p < isize(soc.rates); ++p) {
    if (soc.rates[p]) continue;
    soc.entries[p].refuse_here("--modelled needs the field 'rates' for every processor");
  }
  auto types = compiler.inspector().probe(tensors_to_size(model), frame);
  CostTable table = empty_table(model, types, soc.processors, frame);
  table.origin.source = "modelled";
  table.name = fmt::format("{} on {}", table.origin.model_name, soc.name);
  table.idle_w = soc.idle_w;
  table.links = soc.links;

  for (const auto& [name, tensor] : frame) types[name] = {tensor.type(), tensor.shape()};
  const std::vector<Demands> demands = find_demands(model, types, *compiler.fixed_types());
  const std::vector<Work> works = count_work(model, std::move(types));
  for (int op = 0; op < table.operator_count(); ++op) {
    for (const int p : processors_that_meet(demands[op], soc)) {
      table.ms[op][p] = rounded(time_ms(works[op], *soc.rates[p]), kModelledDigits);
      if (soc.active_w[p])
        table.mj[op][p] = rounded(table.ms[op][p] * *soc.active_w[p], kModelledDigits);
    }
    if (std::ranges::min(table.ms[op]) == kInfinity) {
      refuse("no processor of {} can run operator '{}' ({})", soc.name, model.operators[op].name,
             model.operators[op].type);
    }
  }
  return table;
}

}  // namespace parapipe
