/* Send each number on stdin to a node as a sample. It needs libzmq alone:
 *
 *     cc publisher.c -o publisher -lzmq
 *     seq 20 30 | ./publisher tank tcp://127.0.0.1:5555
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

enum { MAP_OF_3 = 0x83, SHORT_TEXT = 0xa0, FLOAT64 = 0xcb, UINT64 = 0xcf }; /* MessagePack's tags */

/* Write a map's entry: a short key, a tag, and eight bytes with the highest first. */
static uint8_t *put(uint8_t *at, const char *key, uint8_t tag, uint64_t bits) {
    size_t length = strlen(key);
    *at++ = (uint8_t)(SHORT_TEXT | length);
    memcpy(at, key, length);
    at += length;
    *at++ = tag;
    for (int shift = 56; shift >= 0; shift -= 8) *at++ = (uint8_t)(bits >> shift);
    return at;
}

static int fail(const char *what) {
    fprintf(stderr, "%s: %s\n", what, zmq_strerror(zmq_errno()));
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 3 || strlen(argv[1]) > 255) {
        fprintf(stderr, "usage: publisher STREAM ENDPOINT\n");
        return 2;
    }
    void *context = zmq_ctx_new(), *node = zmq_socket(context, ZMQ_XPUB);
    int yes = 1, patience_ms = 30000;
    zmq_setsockopt(node, ZMQ_XPUB_NODROP, &yes, sizeof yes); /* wait for a busy node */
    zmq_setsockopt(node, ZMQ_RCVTIMEO, &patience_ms, sizeof patience_ms);
    zmq_setsockopt(node, ZMQ_SNDTIMEO, &patience_ms, sizeof patience_ms);
    zmq_setsockopt(node, ZMQ_LINGER, &patience_ms, sizeof patience_ms);
    if (zmq_connect(node, argv[2]) != 0) return fail(argv[2]);

    /* Anything sent before the node's subscription comes would be dropped. */
    uint8_t frame[320];
    if (zmq_recv(node, frame, sizeof frame, 0) < 0) return fail("no node answers");

    uint8_t *map = frame + sprintf((char *)frame, "sample/%s", argv[1]) + 1; /* with the NUL */
    *map = MAP_OF_3;
    uint64_t boot = (uint64_t)time(NULL), bits; /* a new boot tells the node that we count anew */
    double y;
    for (uint64_t seq = 0; scanf("%lf", &y) == 1; seq++) {
        memcpy(&bits, &y, sizeof bits);
        uint8_t *end = put(map + 1, "y", FLOAT64, bits);
        end = put(end, "seq", UINT64, seq);
        end = put(end, "boot", UINT64, boot);
        if (zmq_send(node, frame, (size_t)(end - frame), 0) < 0) return fail("cannot send");
    }
    zmq_close(node);
    zmq_ctx_term(context); /* waits until the last samples have left */
    if (feof(stdin)) return 0;
    fprintf(stderr, "stopped at input that is not a number\n");
    return 1;
}
