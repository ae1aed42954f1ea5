// The search's switches and tuning constants, each with its reason. Only numerical tolerances and
// the fixed shapes of moves stay beside the code that uses them.
#pragma once

namespace parapipe {

/// Each switch turns one technique off, which shows what that technique is worth.
struct SearchSwitches {
  /// Runs independent branches of one stage side by side. Without it, every stage is mapped as by
  /// the layer-switched mapper, on one processor at a time.
  bool branches = true;
  /// Improves a stage's schedule by simulated annealing.
  bool annealing = true;
  /// While annealing, tries each module's placement on the other modules of the same shape.
  bool repeated_modules = true;
  /// Improves a stage's schedule by integer programming.
  bool ilp = true;
  /// Splits operators among several processors.
  bool splits = true;
  /// Moves the cuts of the most promising pipelines, and maps their stages with the full mapper.
  bool refinement = true;
  /// Tries lanes in which a unit serves several stages.
  bool shared_units = true;
  /// Puts several lanes side by side in one plan.
  bool replicas = true;
  /// Tries lanes that give up time to save energy.
  bool energy = true;
  /// Lowers clocks to save energy, if the table has clock domains.
  bool clocks = true;
};

/// How the budget is divided. Each step's share is a fraction of what is left when it begins, so
/// whatever one step does not use goes to the later ones. They are listed in order.
struct BudgetShares {
  /// The work that the search may do, as a fraction of the time limit. At a half, a machine may be
  /// about twice as slow or as busy as the reference machine before the clock cuts in.
  double work_of_time_limit = 0.5;
  /// The search stops after this fraction of the time, to leave some for simulating the front.
  double clock_of_time_limit = 0.92;
  /// A step may also use this fraction of the time that is meant for later steps. Without it, a
  /// short pause of the process would cut a small step short, and spoil a repeatable result.
  double clock_slack = 0.2;
  /// A step of less work than this is never left out for lack of time. On a table of ordinary size
  /// all passes over the graph are that small, so even the shortest search tries every shape.
  double negligible_work_ms = 10;
  /// Finishing the front's plans may take this fraction of the time limit, beside the search's own
  /// work. Only the plans of a large table need so much.
  double finishing = 0.25;
  /// Reading the table may take this fraction of the time limit before the search gets less work.
  double free_reading = 0.05;

  /// Bounds only inform the user, and converge quickly.
  double bounds = 0.05;
  /// The plan of least latency is the one that most users run, and splitting starts from it.
  double least_latency = 0.45;
  /// Splitting is one pass over the graph, which normally needs far less than this.
  double splitting = 0.4;
  /// Pipelines are mapped quickly here, and the best of them again in the last step.
  double pipelines = 0.3;
  /// Shared units give the highest frame rates, and several depths each need annealing.
  double shared_units = 0.45;
  /// The remainder after this goes to refinement.
  double energy = 0.3;

  /// Within `pipelines`: finding the cuts. The rest is for mapping and simulating the stages.
  double cutting = 0.5;
  /// Within `shared_units`: balancing loads. It gives the highest frame rate, and its results
  /// scatter by about 1%, so it needs several runs.
  double balancing = 0.45;
  /// The same where tasks are dear. The other lanes of this step have many tasks, and seldom win.
  double balancing_dear_tasks = 0.85;
  /// Within `energy`, at each price: one run of the balancer, whose moves are cheap.
  double balancing_for_energy = 0.3;
  /// Within the refinement of one pipeline: moving its cuts, before the stages are mapped.
  double moving_cuts = 0.3;

  /// Within a mapper: the descent that gives the annealer or the fine program its start.
  double descent = 0.1;
  /// The same for the coarse program, which has no annealing before it.
  double coarse_descent = 0.2;
  /// Within the `auto` mapper: annealing comes first, since it finds good schedules sooner than the
  /// solver and gives it a tight start. It resumes afterwards with what the solver leaves.
  double first_annealing = 0.5;
  /// Where tasks are dear, annealing whole runs comes before all that. It moves whole branches,
  /// which are longer than any window.
  double annealing_runs = 0.4;
  double solver = 0.3;
};

/// What each kind of work counts for, in nanoseconds. The figures are measured on the reference
/// machine, one core of an AMD EPYC. They only have to be roughly in proportion: an error makes the
/// search end earlier or later, and never changes whether it is repeatable.
struct WorkPrices {
  /// The annealer makes a random change, and then times the operators that it may have moved.
  double annealing_move = 80;
  double annealing_move_per_operator = 5.5;
  double annealing_timed_operator = 14;
  /// What a move costs more if operators may be joined into tasks.
  double annealing_joins_per_operator = 12;
  /// One move of the load balancer.
  double balancing_move = 100;
  double balancing_move_per_unit = 4;
  /// The same for a move of whole runs, and for each operator of the tasks that it touches.
  double run_move = 250;
  double run_move_per_operator = 12;
  /// Timing a schedule once, for each operator and edge.
  double timing = 12;
  /// Cutting a schedule, replacing some of its tasks and joining it again, for each operator and
  /// edge.
  double rescheduling = 90;
  /// Running the quick mappers on a stage, for each operator and edge on each processor.
  double quick_mapping = 220;
  /// Finding the cuts of one pipeline, for each stage.
  double cutting = 2000;
  /// Setting up a lane's simulation, for each operator and edge, and simulating one task once.
  double simulation_setup = 60;
  double simulated_job = 160;
  /// The same in the simulation of a workload, where each task takes longer the more lanes there
  /// are.
  double forecast_setup_per_lane = 5000;
  double forecast_job = 120;
  double forecast_job_per_lane = 12;
  /// Preparing a lane for that simulation, for each operator and edge.
  double costed_lane = 300;
  /// Making the table for other clocks, for each operator and edge.
  double scaling_to_clocks = 100;
  /// Laying out one part of one operator of a split chain.
  double chain_part = 70;
  /// Finding an operator's cost on one processor, in one round of the work bound.
  double bound_cell = 3;
  /// Following one edge from one processor to another, in the path bound.
  double bound_transfer = 1.5;
  /// Validating, analysing and writing a plan: for each operator and edge of each lane, for each
  /// task, and for each part of a split operator.
  double finishing_lane = 100;
  double finishing_task = 1500;
  double finishing_part = 6000;
  /// Following an edge between two parts, in all the passes over a lane with splits.
  double edge_between_parts = 400;
  /// For each value in a cost table's file: reading it, and the least that `plan` does in all.
  double reading_value = 600;
  double least_planning_value = 1200;
  /// A call of the solver. A program's size is the number of its coefficients that are not zero.
  double solver_call = 350'000;
  double linear_setup_per_coefficient = 900;
  double integer_setup_per_coefficient = 8'000;
  /// The part of that during which nothing can stop it: building the program and handing it over.
  double integer_building_per_coefficient = 2'000;
  /// One simplex iteration, with its part of the branching and cutting around it. That varies
  /// threefold between programs, so the price is above the mean.
  double solver_iteration = 80'000;
  double solver_iteration_per_coefficient = 30;
};

struct AnnealingSettings {
  /// The most operators that are annealed together. A move's cost grows with it, and the chance
  /// that a move helps falls.
  int longest_segment = 48;
  /// The first sweep over the graph makes few moves, so that even a short search reaches its end.
  /// Each later sweep makes twice as many, up to the most.
  int first_moves_per_operator = 40;
  int most_moves_per_operator = 600;
  /// The moves double only while the budget would still pay for this many sweeps like the last,
  /// since a sweep that is cut off leaves the end of the graph untouched.
  double sweeps_in_reserve = 6;
  /// A segment of n operators gets at most this times n cubed moves: a tiny one has few schedules.
  int moves_per_cubed_size = 5;
  /// Temperatures, as fractions of a typical operator's time. A hot run forgets the schedule that
  /// it starts from, and a cool one refines it. Both are needed, so a run starts at the hottest,
  /// halved a random number of times. At the coldest, hardly any move that loses time is accepted.
  double hottest = 1;
  int most_halvings = 3;
  double coldest = 0.008;
  /// In one run of three, the operators' mean end time is added to the cost with this weight. Most
  /// moves leave the longest path as it is, and this gives them a slope towards compact schedules.
  double compactness = 0.1;
  /// Annealing ends after this many sweeps without a gain. Results scatter, and many short runs
  /// find more than a few long ones.
  int fruitless_sweeps = 200;
  /// A sweep that gains less than this fraction of the cost counts as fruitless.
  double worthwhile_gain = 1e-4;
  /// How many other copies of a module lend it their placement. It keeps the work linear.
  int copies_tried = 6;
  /// The most operators in one window of the DUET descent, which tries every pair of them.
  int longest_descent_segment = 48;
};

struct IlpSettings {
  /// The `fine` and `coarse` mappers solve a graph of up to this size whole, which gives a bound.
  int largest_whole_graph = 32;
  /// A larger one is solved in windows of this size, beyond which the solver rarely gains in time.
  int longest_window = 20;
  /// The `auto` mapper gives the solver only subgraphs of this many operators or branches, which it
  /// usually solves to the end in well under a second.
  int quickly_solved = 12;
  /// Up to this many operators, any may share a task. Beyond it only those of one chain, or of one
  /// task of the starting schedule, may do so, or the program grows too large to solve.
  int most_freely_joined = 12;
  /// Beyond this much work, the `auto` mapper gains more by annealing than by waiting for a proof.
  double most_work_ms = 2000;
  /// With less work than this left, a call would end before the solver had read the program.
  double least_work_left_ms = 10;
  /// A window gets at least this, even if later windows then get nothing.
  double least_work_per_window_ms = 40;
  /// The cutting planes of the work bound have normally converged long before this many rounds.
  int most_bound_rounds = 300;
};

struct PipelineSettings {
  /// Up to this many groups of units are put into stages in every way. Four give 149 sequences.
  int most_groups_enumerated = 4;
  /// With more groups, this many sequences are drawn at random: about as many again.
  int sampled_sequences = 150;
  /// For each number of stages, how many of the best-balanced pipelines are mapped and simulated.
  int built_per_stage_count = 40;
  /// How many pipelines are refined. More would leave each too little annealing.
  int most_refined = 6;
  /// A lane with many stages is also tried with 2 to this many frames in flight, for less latency.
  int most_shallow_frames = 4;
  /// More frames in flight than this cost more latency and memory than anyone would accept.
  int most_frames_in_flight = 64;
  /// Another frame in flight costs a whole period of latency, so it must raise the frame rate by
  /// this fraction.
  double worthwhile_frame_gain = 0.002;
  /// The frame rate rises in steps with plateaus between them, so one fruitless depth is no proof.
  int fruitless_depths = 3;
  /// Lanes with shared units are mapped with 2 to this many stages side by side. Deeper ones are
  /// left to the load balancer.
  int most_overlapped_stages = 4;
  /// A pipeline that is made a hybrid by moving one operator is one only in name. It is chosen only
  /// if it beats every other hybrid by this factor.
  double lead_of_forced_hybrid = 1.1;
};

/// For the annealer that balances the units' loads.
struct BalancingSettings {
  /// Lanes with equally even loads differ in how many frames in flight they need, which only the
  /// simulator can tell. So the balancer runs up to this many times, if the budget allows.
  int runs = 16;
  /// The temperature falls to a thousandth of its start over these steps.
  int steps = 200;
  double cooling = 0.965;
  /// The first temperature, as a fraction of the period for each operator.
  double heat = 0.1;
  /// At each temperature. Longer runs balance hardly better, and leave less for further runs.
  int moves_per_operator = 5;
  /// A task for every operator counts as this fraction of the period. It settles near ties in
  /// favour of fewer tasks, which need fewer frames in flight.
  double task_price = 0.003;
};

/// For annealing over whole runs of operators.
struct RunSettings {
  /// The first temperature, as a fraction of the cost, lets a move of one operator often pass. It
  /// falls to about a fiftieth over the steps.
  double heat = 0.05;
  double cooling = 0.98;
  int steps = 200;
  /// At each temperature, if the budget allows. A small graph needs no more.
  int moves_per_operator = 10;
  /// As a fraction of the cost. A task is one more piece to compile, and one more chance to be
  /// late.
  double price_of_task = 0.001;
  /// The fraction of the balancing budget that one run needs to cool down.
  double share_of_one_balancing = 0.25;
};

struct SplitSettings {
  /// The most operators in one split chain. Halos grow along a chain, so longer ones seldom pay.
  int longest_chain = 64;
  /// How often the processors' shares are corrected so that they end together. It converges fast.
  int balancing_rounds = 4;
  /// Work may overlap by this fraction of the latency at a synchronisation point. Measured times
  /// are never exact.
  double allowed_overlap = 0.002;
  /// In splicing, a change of lane must gain this fraction of the latency, or it would follow
  /// noise.
  double worthwhile_change = 0.0015;
};

/// For lanes that save energy. A price of energy is in ms for each mJ, which is 1 / W.
struct EnergySettings {
  /// The idle power counts as at least this fraction of a typical plan's, to keep prices finite.
  double least_idle_fraction = 0.01;
  /// A price of 1 / the typical power weighs time and energy equally. This multiple of it gives a
  /// plan that is nearer to the quickest.
  double low_price = 0.3;
  /// A price of 1 / the idle power gives the least energy for a lane alone. This multiple of it
  /// gives a lane that cares for little but active energy, which suits a replica or a power limit.
  double high_price = 10;
};

/// For a table with clock domains, where lanes and clocks are searched in turn.
struct ClockSettings {
  /// The rounds after the first mostly move a cut or two. Each may take this share of what is left,
  /// so the last of them count only for a table that is quick to search.
  int later_rounds = 6;
  double later_round = 0.35;
  /// The first round's share of the budget. It is at the highest clocks, so the plans of least
  /// latency and highest frame rate come from it.
  double first_round = 0.7;
  /// Within a round: the search for lanes. The rest is for lowering their clocks.
  double lanes = 0.75;
  /// Of that rest, the most that one plan may take, so that each end of the front gets its turn.
  double one_plan = 0.35;
  /// So many plans at most are simulated in full to find one that really meets the limits.
  int most_checked = 5;
};

struct FrontSettings {
  /// More plans than this do not fit on a screen, and differ too little to help a choice.
  int most_plans = 36;
  /// A gain below this fraction is not worth a line of the front.
  double margin = 0.002;
  /// However short the time limit, finishing plans may take this long. It is enough for the whole
  /// front of an ordinary table.
  double least_finishing_ms = 200;
};

/// The joint search for the streams of a workload.
struct WorkloadSettings {
  /// The share of the time limit for searching the cost tables one by one, for their fronts.
  double share_of_fronts = 0.3;
  /// The share of the rest for mapping each model on parts of the chip.
  double share_of_stocks = 0.2;
  /// Cores that give no accelerator a hand are mapped in pairs only on a chip with so few groups.
  int most_groups_for_all_pairs = 12;
  /// A lane of so few tasks is also offered as a pipeline, with a stage for each task.
  int most_tasks_to_overlap = 12;
  /// Cutting adds no more tasks than this to a lane, since each has its overhead.
  int most_cuts = 100;

  /// A table that was measured is a snapshot, and a warm or busy machine is slower. So its plans
  /// should keep their deadlines with every task this much longer, as far as the chip allows.
  double headroom_for_measured_costs = 0.5;
  /// The headroom, or the rates that fit, are raised by this factor at a time.
  double step = 1.03;
  /// Shares of the work that is left: for all those steps, for one of them, and for a try at the
  /// whole demand at once.
  double share_of_raising = 0.8;
  double share_of_a_step = 0.5;
  double share_of_a_leap = 0.25;

  /// A run of annealing ends after so many moves for each stream.
  int moves_per_stream = 250;
  /// A step is given up after so many runs that gain nothing.
  int fruitless_runs = 6;
  /// As a fraction of the cost. It falls to nothing in the course of a run.
  double temperature = 0.08;
};

struct SearchSettings {
  SearchSwitches use;
  BudgetShares shares;
  WorkPrices prices_ns;
  AnnealingSettings annealing;
  IlpSettings ilp;
  PipelineSettings pipelines;
  BalancingSettings balancing;
  RunSettings runs;
  SplitSettings splits;
  EnergySettings energy;
  ClockSettings clocks;
  FrontSettings front;
  WorkloadSettings workloads;
};

}  // namespace parapipe
