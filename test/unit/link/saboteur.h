/* A TCP proxy on loopback that records what passes, and damages it at seeded points. */
#ifndef VMI_TEST_LINK_SABOTEUR_H
#define VMI_TEST_LINK_SABOTEUR_H

#include "net/address.h"

enum saboteur_fault { SABOTEUR_RESET = 1, SABOTEUR_SILENCE = 2, SABOTEUR_FLIP = 4 };

struct saboteur_plan {
    unsigned faults; /* the kinds to choose from */
    unsigned count;  /* how many to cause */
    unsigned seed;
    bool records;
};

struct saboteur;

struct saboteur *saboteur_start(const struct saboteur_plan *plan);
/* Returns an address that leads to target. */
struct vmi_ip_address saboteur_guard(struct saboteur *saboteur,
                                     const struct vmi_ip_address *target);
/* From now on, what it reads goes nowhere. */
void saboteur_swallow(struct saboteur *saboteur);
unsigned saboteur_faults_left(struct saboteur *saboteur);
/* How many connections have each carried at least so many bytes from their dialer. */
unsigned saboteur_count_connections(struct saboteur *saboteur, size_t least);
bool saboteur_has_seen(struct saboteur *saboteur, const char *text);
/* Appends what the dialer of the first connection sent. */
void saboteur_copy_first_call(struct saboteur *saboteur, struct vmi_writer *bytes);
void saboteur_stop(struct saboteur *saboteur);

/* A blocking socket. */
int saboteur_dial(const struct vmi_ip_address *address);

#endif
