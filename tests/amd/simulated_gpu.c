// A GPU for ROCr 7.2's HSA_MODEL_LIB hook (interface 0.4). Each queue gets a thread that consumes its AQL packets and
// reports kernel dispatches to `on_dispatch`. A GPU address is an offset from `memory`.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { INVALID_PACKET = 1, KERNEL_DISPATCH = 2, BARRIER_AND = 3 };
enum { AQL_QUEUE = 2, PACKET_BYTES = 64, POLL_MICROSECONDS = 200 };

typedef struct {
  uint64_t ring, write_index, read_index, doorbell;
  uint32_t ring_bytes, type;
} QueueInfo;

typedef struct {
  QueueInfo info;
  pthread_t thread;
  volatile int stop;
} Queue;

typedef struct {
  int64_t kind, value;
  uint64_t mailbox;
  uint32_t event;
} Signal;

typedef struct {
  uint16_t header, unused[3];
  uint64_t dependencies[5], reserved, completion;
} Packet;

void (*on_dispatch)(uint64_t memory, uint64_t packet, uint64_t queue);
static char* memory;
static void (*set_event)(void*, unsigned);

static void wait_for_dependencies(const Packet* packet) {
  for (int i = 0; i < 5; i++) {
    const Signal* signal = (Signal*)(memory + packet->dependencies[i]);
    while (packet->dependencies[i] && __atomic_load_n(&signal->value, __ATOMIC_ACQUIRE)) usleep(POLL_MICROSECONDS);
  }
}

static void complete(Signal* signal) {
  const unsigned event = signal->event;
  __atomic_fetch_sub(&signal->value, 1, __ATOMIC_RELEASE);
  if (event) set_event(0, event);
}

static void* serve(void* argument) {
  Queue* queue = argument;
  uint64_t* read_index = (uint64_t*)(memory + queue->info.read_index);
  while (!queue->stop) {
    const uint64_t address = queue->info.ring + *read_index * PACKET_BYTES % queue->info.ring_bytes;
    Packet* packet = (Packet*)(memory + address);
    const int type = __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & 0xff;
    if (type == INVALID_PACKET) {
      usleep(POLL_MICROSECONDS);
      continue;
    }
    if (type > BARRIER_AND) fprintf(stderr, "simulated GPU: unknown packet type %d\n", type), abort();
    if (type == KERNEL_DISPATCH) on_dispatch((uint64_t)memory, address, queue->info.ring);
    if (type == BARRIER_AND) wait_for_dependencies(packet);
    const uint64_t completion = packet->completion;
    __atomic_store_n(&packet->header, INVALID_PACKET, __ATOMIC_RELEASE);
    __atomic_fetch_add(read_index, 1, __ATOMIC_RELEASE);
    if (completion) complete((Signal*)(memory + completion));
  }
  return 0;
}

static void* create(void) { return &memory; }
static void ignore(void) {}
static void set_memory(void* model, void* start, uint64_t bytes) { memory = start; }
static void set_event_callback(void* model, void (*callback)(void*, unsigned), void* data) { set_event = callback; }

static void* add_queue(void* model, QueueInfo* info) {
  if (info->type != AQL_QUEUE) fprintf(stderr, "simulated GPU: set HSA_ENABLE_SDMA=0\n"), abort();
  Queue* queue = calloc(1, sizeof *queue);
  queue->info = *info;
  pthread_create(&queue->thread, 0, serve, queue);
  return queue;
}

static void remove_queue(void* model, Queue* queue) {
  queue->stop = 1;
  pthread_join(queue->thread, 0);
  free(queue);
}

void* get_hsakmt_model_functions(void) {
  static struct {
    uint32_t major, minor;
    void* functions[10];
  } table = {
      0, 4, {create, ignore, set_memory, ignore, ignore, ignore, ignore, add_queue, set_event_callback, remove_queue}};
  return &table;
}
