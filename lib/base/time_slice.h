/* A scheduling hint for threads that process large batches. */
#pragma once

/** Gives the calling thread a long time slice. Its share of the processor is unchanged, but threads with
 * short queues, such as those on the packet path, preempt it when they wake. Linux before 6.12 ignores it. */
void time_slice_lengthen(void);
