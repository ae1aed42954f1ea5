#include "planner/groups.h"

#include <bit>
#include <random>
#include <set>

namespace parapipe {
namespace {

/// Up to this many blocks are staged in every way; four give 149 sequences.
constexpr int kMostEnumerated = 4;
constexpr int kSamples = 150;

bool is_within(const UnitSet& part, const UnitSet& whole) { return (part & ~whole).none(); }

/// The largest processors of at most `most_units`, and then the smallest of those that are larger.
Groups blocks_up_to(const PlanScope& scope, size_t most_units) {
  Groups sets = scope.unit_sets;
  std::ranges::stable_sort(sets, {}, [&](const UnitSet& set) {
    return set.count() <= most_units ? most_units - set.count() : set.count();
  });
  Groups blocks;
  UnitSet taken;
  for (const UnitSet& set : sets) {
    if ((set & taken).any()) continue;
    blocks.push_back(set);
    taken |= set;
  }
  return blocks;
}

Groups merge_equals(const CostTable& table, const Groups& blocks) {
  std::vector<std::vector<double>> kinds;  // each kind's times
  Groups merged;
  for (const UnitSet& block : blocks) {
    const int processor = index_of(table.unit_sets, block);
    std::vector<double> times(table.operator_count());
    for (int op = 0; op < isize(times); ++op) times[op] = table.ms[op][processor];
    const int kind = intern(kinds, times);
    merged.resize(kinds.size());
    merged[kind] |= block;
  }
  return merged;
}

/// Extends `sequence` in every way with the blocks in the bit mask `left`.
void enumerate(const Groups& blocks, unsigned left, bool merging, Groups& sequence,
               std::vector<Groups>& found) {
  for (unsigned chosen = left; chosen != 0; chosen = (chosen - 1) & left) {
    if (!merging && std::popcount(chosen) > 1) continue;
    UnitSet& group = sequence.emplace_back();
    for (int b = 0; b < isize(blocks); ++b) {
      if ((chosen >> b & 1U) != 0) group |= blocks[b];
    }
    intern(found, sequence);
    enumerate(blocks, left & ~chosen, merging, sequence, found);
    sequence.pop_back();
  }
}

void sample(Groups blocks, bool merging, std::vector<Groups>& found) {
  std::mt19937 random(0);
  for (const UnitSet& block : blocks) intern(found, {block});
  for (int i = 0; i < kSamples; ++i) {
    std::ranges::shuffle(blocks, random);
    const int count = 2 + static_cast<int>(random() % (blocks.size() - 1));
    Groups sequence(merging || i % 2 == 0 ? count : isize(blocks));
    for (int b = 0; b < isize(blocks); ++b) {
      if (b < isize(sequence)) {
        sequence[b] = blocks[b];
      } else if (merging) {
        sequence[random() % sequence.size()] |= blocks[b];
      }
    }
    intern(found, sequence);
  }
}

}  // namespace

std::vector<int> processors_within(const PlanScope& scope, const UnitSet& group) {
  std::vector<int> processors;
  for (int p = 0; p < scope.processor_count(); ++p) {
    if (is_within(scope.unit_sets[p], group)) processors.push_back(p);
  }
  return processors;
}

UnitSet all_units(const PlanScope& scope) {
  return std::accumulate(scope.unit_sets.begin(), scope.unit_sets.end(), UnitSet(),
                         std::bit_or<>());
}

std::vector<Groups> grains(const CostTable& table) {
  std::set<size_t> sizes;
  for (const UnitSet& set : table.unit_sets) sizes.insert(set.count());
  std::vector<Groups> found;
  for (const size_t size : sizes) intern(found, blocks_up_to(table, size));
  for (const Groups& blocks : std::vector(found)) intern(found, merge_equals(table, blocks));
  return found;
}

std::vector<Groups> stage_sequences(const CostTable& table, bool merging) {
  std::vector<Groups> coarse_first = grains(table);
  std::ranges::stable_sort(coarse_first, {}, &Groups::size);
  std::vector<Groups> found;
  for (const Groups& blocks : coarse_first) {
    Groups sequence;
    if (isize(blocks) <= kMostEnumerated) {
      enumerate(blocks, (1U << blocks.size()) - 1, merging, sequence, found);
    } else {
      sample(blocks, merging, found);
    }
  }
  return found;
}

}  // namespace parapipe
