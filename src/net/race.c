#include "net/race.h"

#include "util/base.h"
#include "util/clock.h"

#define FIRST_PAUSE (20 * VMI_MILLISECOND)
#define LONGEST_PAUSE (500 * VMI_MILLISECOND)

void vmi_race_enter(struct vmi_race *race, uint64_t due, bool keeps_its_turn)
{
    race->entrants[race->count++] =
        (struct vmi_race_entrant){due, .keeps_its_turn = keeps_its_turn};
}

int vmi_race_take_due(struct vmi_race *race, uint64_t now)
{
    for (unsigned i = 0; i < race->count; i++) {
        struct vmi_race_entrant *entrant = &race->entrants[i];
        if (entrant->due <= now) {
            entrant->due = VMI_NEVER;
            entrant->pause = VMI_MIN(2 * entrant->pause + FIRST_PAUSE, LONGEST_PAUSE);
            return (int) i;
        }
    }
    return -1;
}

uint64_t vmi_race_next_due(const struct vmi_race *race)
{
    uint64_t next = VMI_NEVER;
    for (unsigned i = 0; i < race->count; i++)
        next = VMI_MIN(next, race->entrants[i].due);
    return next;
}

void vmi_race_missed(struct vmi_race *race, unsigned index, bool may_retry, uint64_t now)
{
    race->entrants[index].is_out = !may_retry;
    race->entrants[index].due = may_retry ? now + race->entrants[index].pause : VMI_NEVER;
    for (struct vmi_race_entrant *next = race->entrants; next < race->entrants + race->count;
         next++) {
        if ((next->due == VMI_NEVER && !next->is_out) || next->keeps_its_turn)
            return;
        if (next->pause == 0) {
            next->due = now;
            return;
        }
    }
}

void vmi_race_postpone_untried(struct vmi_race *race, uint64_t nanoseconds)
{
    for (unsigned i = 0; i < race->count; i++)
        if (race->entrants[i].pause == 0)
            race->entrants[i].due += nanoseconds;
}
