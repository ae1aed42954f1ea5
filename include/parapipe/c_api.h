/* Running plans from C, or from any language that can call it. Link libparapipe_runner, which
   `pkg-config --cflags --libs parapipe` names. examples/frame_loop.c is a whole program.

   The ABI is stable. No function or struct here will change, and whatever may grow is hidden behind
   a pointer. Any thread may call any function, but nothing may be freed while it is in use. */
#pragma once

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
#include <parapipe/plugin.h> /* for parapipe_array */

#ifdef __cplusplus
extern "C" {
#endif

/* What became of a call. Later releases may add codes, so take an unknown one as a failure. */
typedef enum parapipe_code {
  PARAPIPE_SUCCESS = 0,
  /* The caller's mistake: a bad argument, file or frame. */
  PARAPIPE_INPUT_ERROR = 1,
  /* The input was acceptable but the work failed, for example inside an engine. */
  PARAPIPE_RUN_ERROR = 2,
  /* The wait ended first. Nothing was submitted or lost, and the call may be made again. */
  PARAPIPE_TIMED_OUT = 3,
  /* Only of a result: the frame gave way to a newer one. */
  PARAPIPE_DROPPED = 4,
  /* Only from parapipe_take: the runner has finished, and every result has been taken. */
  PARAPIPE_END = 5
} parapipe_code;

/* A timeout that never ends. With a timeout of 0, a call does not wait at all. */
#define PARAPIPE_FOREVER (-1.0)

/* Says why this thread's latest failed call failed. It is valid until another one fails. */
const char* parapipe_last_error(void);

typedef struct parapipe_runner parapipe_runner;
typedef struct parapipe_deployment parapipe_deployment;
typedef struct parapipe_result parapipe_result;

/* Opening and closing. The options, of which there may be none, have these keys:

     "soc"          a SoC file, for a plan that uses its names, plugins or options
     "ort_library"  ONNX Runtime's shared library
     "when_full"    "block", or "drop" for parapipe_submit to drop frames instead of waiting
     "cores"        the CPUs to move the plan to, such as "2,3"

   Closing cancels the frames in flight, and waits until no buffer of the caller's is in use.
   Results stay valid. Each function that closes or frees something takes NULL too. */

/* `plan` is a plan's file, or a folder from `parapipe tune`. With NULL, the runner takes the plans
   in the user's cache, or else runs the uncut model on all cores. */
parapipe_code parapipe_runner_open(const char* model, const char* plan,
                                   const parapipe_option* options, size_t option_count,
                                   parapipe_runner** runner);
void parapipe_runner_close(parapipe_runner* runner);

parapipe_code parapipe_deployment_open(const char* file, const parapipe_option* options,
                                       size_t option_count, parapipe_deployment** deployment);
void parapipe_deployment_close(parapipe_deployment* deployment);

/* The name of the stream at this position, or NULL after the last. */
const char* parapipe_stream_name(const parapipe_deployment* deployment, size_t index);
/* The runner belongs to the deployment, and lasts until that is closed. Closing the runner itself
   only stops its stream. */
parapipe_code parapipe_stream(parapipe_deployment* deployment, const char* name,
                              parapipe_runner** runner);

/* The model's inputs and outputs, in its order. These lists last as long as the runner, and have no
   data. A size that may differ between frames is -1, and `bytes` is then 0. So it is for an output
   of rank 0, which is a scalar or has a rank that is not known. */
const parapipe_array* parapipe_inputs(const parapipe_runner* runner, size_t* count);
const parapipe_array* parapipe_outputs(const parapipe_runner* runner, size_t* count);

/* How many frames it can work on at once. It takes at least as many to keep its processors busy. */
size_t parapipe_capacity(const parapipe_runner* runner);

/* Running frames. Inputs are read in place. Each output that `into` names is written straight into
   that buffer, and the others are allocated. All these buffers must stay as they are until the
   frame's result has been returned, or the runner is closed. The names and shapes are copied. */

/* Runs one frame and waits for it. `result` may be NULL, if `into` has all that is wanted. */
parapipe_code parapipe_run(parapipe_runner* runner, const parapipe_array* inputs,
                           size_t input_count, const parapipe_array* into, size_t into_count,
                           parapipe_result** result);

/* Starts a frame, once there is room for it. parapipe_take gives its result, with this tag. */
parapipe_code parapipe_submit(parapipe_runner* runner, const parapipe_array* inputs,
                              size_t input_count, const parapipe_array* into, size_t into_count,
                              uint64_t tag, double timeout_ms);

/* Waits for the result of the oldest submitted frame. It succeeds even if that frame did not. */
parapipe_code parapipe_take(parapipe_runner* runner, double timeout_ms, parapipe_result** result);

/* Says that no more frames will be submitted. */
parapipe_code parapipe_finish(parapipe_runner* runner);

/* Gives the runner's counts, latencies and loads in Prometheus's text format, which is valid until
   this thread asks for them again. */
parapipe_code parapipe_metrics(const parapipe_runner* runner, const char** text);

/* Results. Whatever they point to lasts until they are freed. */

/* PARAPIPE_SUCCESS, PARAPIPE_RUN_ERROR or PARAPIPE_DROPPED. */
parapipe_code parapipe_result_code(const parapipe_result* result);
/* Why the frame has no outputs. It is empty if it has them. */
const char* parapipe_result_error(const parapipe_result* result);
uint64_t parapipe_result_tag(const parapipe_result* result);
/* In the model's order. */
const parapipe_array* parapipe_result_outputs(const parapipe_result* result, size_t* count);
void parapipe_result_free(parapipe_result* result);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */
