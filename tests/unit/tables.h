// Cost tables and plans for tests.
#pragma once

#include <random>

#include "formats/cost_table_file.h"
#include "formats/plan.h"

namespace parapipe {

inline CostTable table_from(const std::string& fields) {
  return read_cost_table(
      JsonValue::parse(R"({"format": "parapipe-costs", "version": 1, )" + fields + "}", "test"));
}

inline int below(std::mt19937& random, int count) { return static_cast<int>(random() % count); }

/// Edges go from lower to higher numbers.
inline Dag random_dag(std::mt19937& random, int size, int percent_of_pairs) {
  std::vector<Edge> edges;
  for (int to = 0; to < size; ++to) {
    for (int from = std::max(0, to - 8); from < to; ++from) {
      if (below(random, 100) < percent_of_pairs) {
        edges.push_back({from, to, 1e6 * below(random, 6)});
      }
    }
  }
  return {size, edges};
}

/// Whole-number costs on units a and b, and one of: nothing more, a unit c, or a team of a and b.
/// Some tables have task costs, and some operators that a processor cannot run.
inline CostTable random_table(unsigned seed, int size) {
  std::mt19937 random(seed);
  std::vector<Processor> processors = {{"a", "", {"a"}}, {"b", "", {"b"}}};
  if (seed % 3 == 1) processors.push_back({"c", "", {"c"}});
  if (seed % 3 == 2) processors.push_back({"team", "", {"a", "b"}});
  for (Processor& processor : processors) processor.task_ms = seed % 2 == 0 ? 0 : below(random, 4);
  std::vector<std::string> names;
  for (const int op : indices(size)) names.push_back(fmt::format("n{}", op));
  CostTable table(PlanScope(names, random_dag(random, size, 35), processors));
  table.idle_w = 1;
  for (int p = 0; p < isize(processors); ++p) {
    for (int op = 0; op < size; ++op) {
      if (p > 0 && seed % 5 == 0 && below(random, 4) == 0) continue;
      table.ms[op][p] = 1 + below(random, processors[p].name == "team" ? 7 : 12);
      table.mj[op][p] = table.ms[op][p] * (1 + p);
    }
    for (int q = 0; q < isize(processors); ++q) {
      if (p != q) table.links[p][q] = {1.0 * below(random, 2), 1.0 * below(random, 2), 0.5};
    }
  }
  return table;
}

/// `size` operators between a first and a last, with random costs on so many separate processors.
/// They are in a row if `is_chain`, and otherwise side by side.
inline CostTable large_table(int size, int processor_count, bool is_chain) {
  std::vector<Edge> edges;
  for (int op = 1; op <= size; ++op) {
    edges.push_back({is_chain ? op - 1 : 0, op, 1e6});
    if (!is_chain || op == size) edges.push_back({op, size + 1, 1e6});
  }
  std::vector<Processor> processors;
  for (const int p : indices(processor_count)) {
    processors.push_back({std::to_string(p), "", {std::to_string(p)}});
  }
  std::vector<std::string> names;
  for (const int op : indices(size + 2)) names.push_back(fmt::format("n{}", op));

  std::mt19937 random(size);
  CostTable table(PlanScope(names, Dag(size + 2, edges), processors));
  for (int op = 0; op < size + 2; ++op) {
    for (double& ms : table.ms[op]) ms = 1 + below(random, 9);
  }
  return table;
}

/// The table with a round trip on its first processor, and at random on the others.
inline CostTable with_round_trips(CostTable table, unsigned seed) {
  std::mt19937 random(seed);
  for (Processor& processor : table.processors) processor.round_trip_ms_per_mb = below(random, 3);
  table.processors.front().round_trip_ms_per_mb += 1;
  return table;
}

/// Any valid lane over these processors, for a graph whose edges go to higher numbers.
inline Lane random_lane(std::mt19937& random, int operator_count,
                        const std::vector<int>& processors) {
  Lane lane{1 + below(random, 4), {}};
  int stage = 0;
  for (int op = 0; op < operator_count; ++op) {
    if (op == 0 || below(random, 3) > 0) {
      if (op > 0 && below(random, 4) == 0) ++stage;
      lane.tasks.push_back({processors[below(random, isize(processors))], {}, stage});
    }
    lane.tasks.back().operators.push_back(op);
  }
  return lane;
}

}  // namespace parapipe
