#include "tuner/workload/plan_workload.h"

#include "formats/cost_table_file.h"
#include "formats/exclusion.h"
#include "planner/search.h"

namespace parapipe {
namespace {

/// A table gives only the name of its model's file, which may lie beside it or beside the workload.
Path model_named_by(const CostTable& table, const Path& costs, const Path& workload) {
  std::error_code absent;
  for (const Path& neighbour : {costs, workload}) {
    const Path file = neighbour.parent_path() / table.origin.model_name;
    if (is_regular_file(file, absent)) return file;
  }
  return {};
}

void require_one_machine(const JointProblem& problem) {
  int first = kNone;
  for (int s = 0; s < isize(problem.streams); ++s) {
    const std::string& cpu = problem.table_of(s).origin.cpu;
    if (cpu.empty()) continue;
    if (first == kNone) first = s;
    if (cpu == problem.table_of(first).origin.cpu) continue;
    refuse(
        "the streams must share a chip, but the costs of '{}' are from '{}' and those of '{}' from "
        "'{}'",
        problem.streams[first].name, problem.table_of(first).origin.cpu, problem.streams[s].name,
        cpu);
  }
}

JointProblem read_problem(const WorkloadRequest& request) {
  const Workload& streams = request.streams;
  JointProblem problem{.streams = streams,
                       .model_of = number_alike_streams(streams, [](auto& a, auto& b) {
                         return is_same_place(a.costs, b.costs);
                       })};
  for (int s = 0; s < isize(streams); ++s) {
    StreamSpec& stream = problem.streams[s];
    if (problem.model_of[s] == isize(problem.models)) {
      problem.models.push_back({naming_the_stream(
          stream, [&] { return read_cost_table(JsonValue::read(stream.costs)); })});
    }
    if (stream.model.empty())
      stream.model = model_named_by(problem.table_of(s), stream.costs, request.file);
  }
  require_one_machine(problem);
  return problem;
}

/// Returns whether the clock cut any of the searches short.
bool find_fronts(const SearchOptions& options, JointProblem& problem) {
  const double share = options.settings.workloads.share_of_fronts;
  const Deadline end = options.deadline.share(share);

  bool was_cut_short = false;
  for (int model = 0; model < isize(problem.models); ++model) {
    options.progress("finding plans for '{}' by itself",
                     problem.streams[index_of(problem.model_of, model)].name);
    SearchOptions alone{.deadline = end.share(1.0 / (isize(problem.models) - model)),
                        .seed = options.seed,
                        .time_limit_s = share * options.time_limit_s / isize(problem.models),
                        .settings = options.settings};
    alone.settings.use.clocks = false;

    SearchResult found = search(problem.models[model].table, alone);
    problem.models[model].front = std::move(found.front);
    was_cut_short |= found.was_cut_short;
  }
  return was_cut_short;
}

}  // namespace

std::vector<int> number_alike_streams(
    const Workload& streams,
    const std::function<bool(const StreamSpec&, const StreamSpec&)>& are_alike) {
  std::vector<int> numbers;
  int count = 0;
  for (const StreamSpec& stream : streams) {
    int earlier = 0;
    while (earlier < isize(numbers) && !are_alike(streams[earlier], stream)) ++earlier;
    numbers.push_back(earlier < isize(numbers) ? numbers[earlier] : count++);
  }
  return numbers;
}

DeploymentResult plan_workload(const WorkloadRequest& request, const SearchOptions& options,
                               const std::vector<std::string>& excluded,
                               const std::vector<std::string>& engines) {
  DeploymentResult result{.problem = read_problem(request), .limits = options.limits};
  JointProblem& problem = result.problem;

  std::vector<Processor> processors;
  bool is_measured = false;
  bool has_clocks = false;
  for (const ModelCosts& model : problem.models) {
    std::ranges::copy(model.table.processors, std::back_inserter(processors));
    is_measured |= model.table.origin.source == "measured";
    has_clocks |= !model.table.clocks.empty();
  }
  require_known_names(excluded, processors, engines);
  for (int s = 0; s < isize(problem.streams); ++s) {
    const StreamSpec& stream = problem.streams[s];
    naming_the_stream(
        stream, [&] { withdraw_excluded(excluded, problem.models[problem.model_of[s]].table); });

    std::error_code absent;
    if (!stream.model.empty() && !exists(stream.model, absent)) {
      result.notes.push_back(fmt::format("stream '{}' will need {}, which is not there",
                                         stream.name, valid_utf8(stream.model.string())));
    }
  }
  if (std::ranges::any_of(problem.streams, [](auto& stream) { return stream.model.empty(); })) {
    result.notes.emplace_back("the deployment can run only once every stream has a 'model'");
  }
  problem.headroom = request.headroom.value_or(
      is_measured ? options.settings.workloads.headroom_for_measured_costs : 0);
  if (has_clocks) result.notes.emplace_back("in a deployment, every clock stays at its highest");

  const bool was_cut_short = find_fronts(options, problem);
  options.progress("placing {} together", counted(isize(problem.streams), "stream"));
  SearchOptions together = options;
  together.time_limit_s *= 1 - options.settings.workloads.share_of_fronts;
  result.found = search_jointly(problem, together);
  result.found.was_cut_short |= was_cut_short;
  return result;
}

}  // namespace parapipe
