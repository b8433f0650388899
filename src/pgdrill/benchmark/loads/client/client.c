/*
 * pgdrill's libpq client.  It connects as libpq's environment variables say.
 *
 * client listen
 *     Holds listeners.  Each line on standard input gets one line in reply:
 *       listen DRAIN_MS DATABASE USER OPTIONS CHANNEL...
 *                     "ok PID" once each LISTEN is acknowledged.  A tab stands before every field from DATABASE on.
 *                     With a DRAIN_MS other than 0, the listener reads only that often.
 *       total         notifications received, and this process's CPU nanoseconds
 *       counts        notifications received by each listener
 *       receipts      the number of receipts since the last call; their Receipt structs follow the line
 *
 * client pingpong -t ROUND_TRIPS | -T SECONDS
 *     Two connections notify each other in turn.  Prints one line of JSON.
 */
#define _DEFAULT_SOURCE

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include <libpq-fe.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define REPLY_TIMEOUT_MS 30000
#define STDIN_ID UINT32_MAX
#define MAX_RECEIPTS (1 << 24)

typedef struct {
    PGconn *conn;
    int64_t received;
    int64_t interval; /* nanoseconds between reads; 0 reads eagerly */
    int64_t due;      /* the time of the next read; 0 while reading */
} Listener;

typedef struct {
    int64_t microseconds; /* the Unix time of arrival */
    int64_t payload;      /* the payload, read as a number */
    int32_t listener;
    int32_t sender; /* the pid of the notifying backend */
} Receipt;

static Listener *listeners;
static size_t listener_count, listener_capacity, lazy_count;
static Receipt *receipts;
static size_t receipt_count, receipt_capacity;
static int64_t total_received;
static int epoll_fd;

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static int64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Makes room for one more item. */
static void *grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = *capacity ? *capacity * 2 : 1024;
    items = realloc(items, *capacity * size);
    if (!items)
        die("realloc", strerror(errno));
    return items;
}

static void execute(PGconn *conn, const char *command)
{
    PGresult *result = PQexec(conn, command);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        die("a command failed", PQerrorMessage(conn));
    PQclear(result);
}

static PGconn *connect_as(const char *application, const char *database, const char *user, const char *options)
{
    const char *keys[] = {"application_name", "dbname", "user", "options", NULL};
    const char *values[] = {application, database, user, options, NULL};
    PGconn *conn = PQconnectdbParams(keys, values, 0);
    if (PQstatus(conn) != CONNECTION_OK)
        die("cannot connect", PQerrorMessage(conn));
    return conn;
}

static void listen_to(PGconn *conn, const char *channel)
{
    char command[512], *quoted = PQescapeIdentifier(conn, channel, strlen(channel));
    if (!quoted)
        die("bad channel name", PQerrorMessage(conn));
    snprintf(command, sizeof command, "LISTEN %s", quoted);
    PQfreemem(quoted);
    execute(conn, command);
}

/* Listeners */

static void set_polling(int operation, int descriptor, uint32_t id)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = id};
    if (epoll_ctl(epoll_fd, operation, descriptor, &event))
        die("epoll_ctl", strerror(errno));
}

static _Noreturn void die_disconnected(const Listener *listener, int pid)
{
    fprintf(stderr, "the listener with pid %d lost its connection: %s", pid, PQerrorMessage(listener->conn));
    exit(1);
}

static void count_notifications(size_t id)
{
    Listener *listener = &listeners[id];
    int64_t time = now(CLOCK_REALTIME) / 1000;
    for (PGnotify *notify; (notify = PQnotifies(listener->conn)); PQfreemem(notify)) {
        listener->received++;
        total_received++;
        if (receipt_count < MAX_RECEIPTS) {
            receipts = grow(receipts, receipt_count, &receipt_capacity, sizeof *receipts);
            receipts[receipt_count++] = (Receipt){time, strtoll(notify->extra, NULL, 10), id, notify->be_pid};
        }
    }
}

static void read_listener(size_t id)
{
    Listener *listener = &listeners[id];
    int pid = PQbackendPID(listener->conn);
    if (!PQconsumeInput(listener->conn))
        die_disconnected(listener, pid);
    while (listener->interval && !listener->due && !PQisBusy(listener->conn)) {
        PGresult *result = PQgetResult(listener->conn);
        if (!result) {
            set_polling(EPOLL_CTL_DEL, PQsocket(listener->conn), id);
            listener->due = now(CLOCK_MONOTONIC) + listener->interval;
        } else if (PQresultStatus(result) != PGRES_TUPLES_OK)
            die_disconnected(listener, pid);
        PQclear(result);
    }
    count_notifications(id);
}

/* A lazy listener behaves as psql does: it sends a query, and reads until the answer.  Returns the time to sleep. */
static int wake_lazy_listeners(void)
{
    if (!lazy_count)
        return -1;
    int64_t time = now(CLOCK_MONOTONIC), next = time + NS_PER_S;
    for (size_t id = 0; id < listener_count; id++) {
        Listener *listener = &listeners[id];
        if (listener->due && listener->due <= time) {
            int pid = PQbackendPID(listener->conn);
            if (!PQsendQuery(listener->conn, "SELECT 1"))
                die_disconnected(listener, pid);
            set_polling(EPOLL_CTL_ADD, PQsocket(listener->conn), id);
            listener->due = 0;
        } else if (listener->due && listener->due < next)
            next = listener->due;
    }
    return (next - time) / NS_PER_MS + 1;
}

static void add_listener(int64_t interval, char *fields)
{
    listeners = grow(listeners, listener_count, &listener_capacity, sizeof *listeners);
    size_t id = listener_count++;
    const char *database = strsep(&fields, "\t"), *user = strsep(&fields, "\t"), *options = strsep(&fields, "\t");
    PGconn *conn = connect_as("pgdrill-listener", database, user, options);
    execute(conn, "BEGIN");
    while (fields)
        listen_to(conn, strsep(&fields, "\t"));
    execute(conn, "COMMIT");
    listeners[id] = (Listener){.conn = conn, .interval = interval};
    if (interval) {
        /* Spread the reads over the interval, as separate programs would. */
        listeners[id].due = now(CLOCK_MONOTONIC) + interval * (int64_t)(lazy_count++ * 61 % 100) / 100;
    } else
        set_polling(EPOLL_CTL_ADD, PQsocket(conn), id);
    count_notifications(id);
    printf("ok %d", PQbackendPID(conn));
}

static void handle_request(char *line)
{
    int drain_ms, end;
    if (sscanf(line, "listen %d%n", &drain_ms, &end) == 1 && line[end])
        add_listener(drain_ms * NS_PER_MS, line + end + 1);
    else if (!strcmp(line, "total"))
        printf("%" PRId64 " %" PRId64, total_received, now(CLOCK_PROCESS_CPUTIME_ID));
    else if (!strcmp(line, "counts")) {
        for (size_t id = 0; id < listener_count; id++)
            printf("%" PRId64 " ", listeners[id].received);
    } else if (!strcmp(line, "receipts")) {
        printf("%zu\n", receipt_count);
        fwrite(receipts, sizeof *receipts, receipt_count, stdout);
        fflush(stdout);
        receipt_count = 0;
        return;
    } else
        die("unknown request", line);
    putchar('\n');
    fflush(stdout);
}

static int serve_listeners(void)
{
    char *line = NULL;
    size_t capacity = 0;
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    set_polling(EPOLL_CTL_ADD, STDIN_FILENO, STDIN_ID);
    for (;;) {
        struct epoll_event ready[256];
        int count = epoll_wait(epoll_fd, ready, 256, wake_lazy_listeners());
        if (count < 0 && errno != EINTR)
            die("epoll_wait", strerror(errno));
        for (int i = 0; i < count; i++) {
            if (ready[i].data.u32 != STDIN_ID)
                read_listener(ready[i].data.u32);
            else if (getline(&line, &capacity, stdin) > 0) { /* the next request waits for this reply */
                line[strcspn(line, "\n")] = '\0';
                handle_request(line);
            } else
                return 0;
        }
    }
}

/* Ping-pong */

static void notify_and_await(PGconn *from, const char *command, PGconn *to)
{
    execute(from, command);
    PGnotify *notify;
    while (!(notify = PQnotifies(to))) {
        struct pollfd socket = {.fd = PQsocket(to), .events = POLLIN};
        if (poll(&socket, 1, REPLY_TIMEOUT_MS) == 0)
            die("ping-pong stopped", "a notification did not arrive within 30 s");
        if (!PQconsumeInput(to))
            die("ping-pong lost its connection", PQerrorMessage(to));
    }
    PQfreemem(notify);
}

static int ping_pong(int64_t max_trips, int64_t max_ns)
{
    PGconn *first = connect_as("pgdrill-pingpong", NULL, NULL, NULL);
    PGconn *second = connect_as("pgdrill-pingpong", NULL, NULL, NULL);
    listen_to(first, "pong");
    listen_to(second, "ping");
    int64_t *trips = NULL, start = now(CLOCK_MONOTONIC), last = start;
    size_t count = 0, capacity = 0;

    while ((int64_t)count < max_trips && last - start < max_ns) {
        notify_and_await(first, "NOTIFY ping", second);
        notify_and_await(second, "NOTIFY pong", first);
        int64_t time = now(CLOCK_MONOTONIC);
        trips = grow(trips, count, &capacity, sizeof *trips);
        trips[count++] = time - last;
        last = time;
    }
    printf("{\"round_trips_ns\": [");
    for (size_t i = 0; i < count; i++)
        printf("%s%" PRId64, i ? "," : "", trips[i]);
    printf("]}\n");
    free(trips);
    PQfinish(first);
    PQfinish(second);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "listen"))
        return serve_listeners();
    if (argc == 4 && !strcmp(argv[1], "pingpong") && atoll(argv[3]) > 0) {
        if (!strcmp(argv[2], "-t"))
            return ping_pong(atoll(argv[3]), INT64_MAX);
        if (!strcmp(argv[2], "-T"))
            return ping_pong(INT64_MAX, atoll(argv[3]) * NS_PER_S);
    }
    die("usage", "client listen | client pingpong -t ROUND_TRIPS | client pingpong -T SECONDS");
}
