/* The least that a ping-pong client can do: the yardstick for ping_pong.py.  Prints round trips a second. */
#define _POSIX_C_SOURCE 200809L
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    const char *notify[] = {"NOTIFY b", "NOTIFY a"};
    PGconn *ends[] = {PQconnectdb(""), PQconnectdb("")};
    if (argc != 2 || PQstatus(ends[0]) != CONNECTION_OK || PQstatus(ends[1]) != CONNECTION_OK)
        return 1;
    PQclear(PQexec(ends[0], "LISTEN a"));
    PQclear(PQexec(ends[1], "LISTEN b"));

    int trips = atoi(argv[1]);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < 2 * trips; i++) {
        PGconn *to = ends[1 - i % 2];
        PGnotify *note;
        PQclear(PQexec(ends[i % 2], notify[i % 2]));
        while (!(note = PQnotifies(to))) {
            poll(&(struct pollfd){.fd = PQsocket(to), .events = POLLIN}, 1, -1);
            if (!PQconsumeInput(to))
                return 1;
        }
        PQfreemem(note);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", trips / (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9));
    return 0;
}
