/* Streams frames through a model, in buffers of the program's own. The model has one float32 input
   of a fixed size, which a made-up camera fills, and its first output is a list of scores.

   Build: cc frame_loop.c $(pkg-config --cflags --libs parapipe) -o frame_loop
   Usage: frame_loop MODEL [PLAN] */
#include <parapipe/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kFrames = 20, kBuffers = 4, kTimeoutMs = 60000 };

static void check(parapipe_code code) {
  if (code == PARAPIPE_SUCCESS) return;
  fprintf(stderr, "%s\n", parapipe_last_error());
  exit(1);
}

static void capture(const parapipe_array* picture, int number) {
  float* pixels = picture->data;
  for (size_t i = 0; i < picture->bytes / sizeof(float); ++i) pixels[i] = (float)number / kFrames;
}

static void print_next_result(parapipe_runner* runner) {
  parapipe_result* result = NULL;
  check(parapipe_take(runner, kTimeoutMs, &result));
  printf("frame %d: ", (int)parapipe_result_tag(result));
  if (parapipe_result_code(result) == PARAPIPE_SUCCESS) {
    const parapipe_array* output = parapipe_result_outputs(result, NULL);
    const float* scores = output->data;
    size_t best = 0;
    for (size_t i = 0; i < output->bytes / sizeof(float); ++i) {
      if (scores[i] > scores[best]) best = i;
    }
    printf("class %zu\n", best);
  } else {
    puts(parapipe_result_error(result));
  }
  parapipe_result_free(result);
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    fputs("usage: frame_loop MODEL [PLAN]\n", stderr);
    return 2;
  }

  /* With no plan, it takes those that `parapipe tune MODEL` has left in the cache, if any. */
  parapipe_runner* runner = NULL;
  check(parapipe_runner_open(argv[1], argc == 3 ? argv[2] : NULL, NULL, 0, &runner));

  parapipe_array pictures[kBuffers];
  for (int i = 0; i < kBuffers; ++i) {
    pictures[i] = *parapipe_inputs(runner, NULL);
    pictures[i].data = malloc(pictures[i].bytes);
  }

  /* A buffer is free again once the result of its frame has been taken. */
  for (int number = 0; number < kFrames + kBuffers; ++number) {
    if (number >= kBuffers) print_next_result(runner);
    if (number >= kFrames) continue;
    capture(&pictures[number % kBuffers], number);
    check(parapipe_submit(runner, &pictures[number % kBuffers], 1, NULL, 0, number, kTimeoutMs));
  }

  parapipe_runner_close(runner);
  for (int i = 0; i < kBuffers; ++i) free(pictures[i].data);
  return 0;
}
