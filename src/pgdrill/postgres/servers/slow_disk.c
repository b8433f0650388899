/*
 * A library that makes a throwaway server's WAL flushes as slow as those of another disk. It is loaded with LD_PRELOAD,
 * and replaces fdatasync(), which PostgreSQL on Linux calls for its WAL.
 *
 * PGDRILL_FLUSH_SECONDS is the mean time of a flush, and PGDRILL_FLUSHES_PER_SECOND the most that are allowed.
 * Either may be 0, for no change.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Like a cgroup's limit, the budget of flushes is handed out ten times a second. */
#define PERIOD_SECONDS 0.1
/* After one flush that took too long, at most this many are shortened to make up for it. */
#define MAX_SHORTENED 4
#define AVERAGED_FLUSHES 16
/* An estimate that stops the real flushes shrinks by this factor each time, so that the disk is tried again. */
#define FORGETTING 0.999

/* All of the server's processes share this. WALWriteLock lets only one of them flush at a time. */
static struct {
	long long period;
	double budget;       /* the flushes that are left in this period */
	double owed_seconds; /* by which the flushes so far fall short of their time */
	double real_seconds; /* a moving average of what this host's disk takes */
	double cpu_seconds;  /* the same of a real flush's CPU time */
} *shared;

static double flush_seconds, flushes_per_second;

static double number_from(const char *variable)
{
	const char *text = getenv(variable);

	return text ? atof(text) : 0;
}

__attribute__((constructor)) static void start(void)
{
	flush_seconds = number_from("PGDRILL_FLUSH_SECONDS");
	flushes_per_second = number_from("PGDRILL_FLUSHES_PER_SECOND");
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		abort();
}

static double read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

static void sleep_until(double deadline)
{
	struct timespec time = {.tv_sec = (time_t) deadline};

	time.tv_nsec = (long) ((deadline - time.tv_sec) * 1e9);
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
		continue;
}

static void wait_for_budget(void)
{
	for (;;) {
		long long period = (long long) (now() / PERIOD_SECONDS);

		if (period != shared->period) {
			double fraction_left = shared->budget - (long long) shared->budget;

			shared->budget = fraction_left + flushes_per_second * PERIOD_SECONDS;
			shared->period = period;
		}
		if (shared->budget >= 1)
			break;
		sleep_until((period + 1) * PERIOD_SECONDS);
	}
	shared->budget -= 1;
}

static int flush_and_measure(int descriptor)
{
	double started = now(), cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);

	if (syscall(SYS_fdatasync, descriptor) < 0)
		return -1;
	shared->real_seconds += (now() - started - shared->real_seconds) / AVERAGED_FLUSHES;
	shared->cpu_seconds += (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before - shared->cpu_seconds) / AVERAGED_FLUSHES;
	return 0;
}

/* If this host's disk is the slower one, the flush is left out, and only its CPU time is spent. */
static int flush_in_set_time(int descriptor)
{
	double started = now();

	if (shared->real_seconds < flush_seconds) {
		if (flush_and_measure(descriptor) < 0)
			return -1;
	} else {
		shared->real_seconds *= FORGETTING;
		while (now() < started + shared->cpu_seconds && now() < started + flush_seconds / 2)
			continue;
	}
	double deadline = started + flush_seconds + shared->owed_seconds;

	if (now() < deadline)
		sleep_until(deadline);
	shared->owed_seconds = deadline - now();
	if (shared->owed_seconds < -MAX_SHORTENED * flush_seconds)
		shared->owed_seconds = -MAX_SHORTENED * flush_seconds;
	return 0;
}

int fdatasync(int descriptor)
{
	if (flushes_per_second > 0)
		wait_for_budget();
	return flush_seconds > 0 ? flush_in_set_time(descriptor) : (int) syscall(SYS_fdatasync, descriptor);
}
