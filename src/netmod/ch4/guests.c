/* A rank listens for guests only once somebody wants its contact. MPICH asks the leader of a group
 * for the contacts of all, so the leader asks the others, who answer from their progress. */
#include "netmod/ch4/guests.h"

#include "netmod/ch4/notes.h"
#include "netmod/link/link.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

enum {
    /* MPICH keeps pointers into its address tables, so we add tables and never grow one. */
    GUESTS_PER_TABLE = 256,
    ASK_FOR_CONTACT = MPIDI_AM_HANDLERS_MAX - 1,
};

/* The guests of one communicator, by their peer numbers. */
struct party {
    struct party *next;
    const MPIR_Comm *comm;
    size_t count;
    uint32_t peers[];
};

static struct {
    uint32_t count;
    uint32_t *party_counts; /* of each guest */
    struct party *parties;
    struct vmi_writer askers; /* ranks that wait for our contact */
    struct vmi_progress_hook answerer;
    uint64_t patience; /* at the end, with what has not left */
} guests;

static struct vmi_links *links(void)
{
    return vmi_engine_links(vmi_ch4.engine);
}

static uint32_t job_size(void)
{
    return vmi_ch4.job->roster.size;
}

static uint32_t peer_number(uint64_t id)
{
    uint32_t table = (uint32_t) MPIDIU_GPID_GET_AVTID(id), index = MPIDIU_GPID_GET_LPID(id);
    return table == 0 ? index : job_size() + (table - 1) * GUESTS_PER_TABLE + index;
}

struct vmi_peer *vmi_ch4_peer_of_id(uint64_t id)
{
    return vmi_engine_peer(vmi_ch4.engine, peer_number(id));
}

static void add_table(void)
{
    int table = 0;
    MPIDIU_new_avt(GUESTS_PER_TABLE, &table);
    MPIDIU_avt_add_ref(table); /* groups name guests without holding a reference */
    guests.party_counts =
        vmi_reallocate(guests.party_counts, guests.count + GUESTS_PER_TABLE, sizeof(uint32_t));
    memset(guests.party_counts + guests.count, 0, GUESTS_PER_TABLE * sizeof(uint32_t));
    guests.count += GUESTS_PER_TABLE;
}

int vmi_ch4_id_of_contact(struct vmi_reader contact, uint64_t *id)
{
    struct vmi_error error;
    uint32_t peer = 0;
    if (vmi_links_add_guest(links(), &contact, &peer, &error) != VMI_OK)
        return vmi_ch4_error(MPI_ERR_PORT, error.text);
    if (peer < job_size()) {
        *id = MPIDIU_GPID_CREATE(0, peer);
        return MPI_SUCCESS;
    }
    uint32_t guest = peer - job_size();
    while (guest >= guests.count)
        add_table();
    uint32_t table = 1 + guest / GUESTS_PER_TABLE, index = guest % GUESTS_PER_TABLE;
    MPIDIU_get_av(table, index).netmod.vmi.peer = vmi_engine_peer(vmi_ch4.engine, peer);
    vmi_links_depend_on_guest(links(), peer, guests.party_counts[guest] > 0);
    *id = MPIDIU_GPID_CREATE(table, index);
    return MPI_SUCCESS;
}

int vmi_ch4_own_contact(struct vmi_writer *contact)
{
    struct vmi_error error;
    if (vmi_links_contact(links(), contact, &error) != VMI_OK)
        return vmi_ch4_error(MPI_ERR_OTHER, error.text);
    return MPI_SUCCESS;
}

static unsigned answer_askers(struct vmi_progress_hook *hook VMI_UNUSED)
{
    if (guests.askers.size == 0 || vmi_progress_is_running(vmi_ch4.engine))
        return 0;
    struct vmi_writer askers = guests.askers, contact = {0};
    guests.askers = (struct vmi_writer){0};
    struct vmi_error error;
    if (vmi_links_contact(links(), &contact, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    for (struct vmi_reader rest = vmi_reader_of(askers.bytes, askers.size); rest.size > 0;)
        vmi_ch4_note_send(vmi_engine_peer(vmi_ch4.engine, vmi_read_u32(&rest)), VMI_NOTE_CONTACT,
                          MPIR_Process.rank, contact.bytes, contact.size);
    vmi_writer_free(&contact);
    vmi_writer_free(&askers);
    return 1;
}

/* The answer may open a device, which cannot be done while the links are being polled. */
static int on_asked(void *header, void *data VMI_UNUSED, MPI_Aint size VMI_UNUSED,
                    uint32_t attributes VMI_UNUSED, MPIR_Request **request VMI_UNUSED)
{
    vmi_write_u32(&guests.askers, *(const uint32_t *) header);
    if (!guests.answerer.run) {
        guests.answerer.run = answer_askers;
        vmi_progress_add_hook(vmi_ch4.engine, &guests.answerer);
    }
    return MPI_SUCCESS;
}

static uint32_t member(MPIR_Comm *comm, int rank, bool is_remote)
{
    uint64_t id = 0;
    MPID_Comm_get_lpid(comm, rank, &id, is_remote);
    return peer_number(id);
}

static void ask_for_contacts(MPIR_Comm *comm)
{
    uint32_t own = vmi_ch4.job->roster.rank;
    for (int rank = 0; rank < comm->local_size; rank++) {
        uint32_t peer = member(comm, rank, false);
        if (peer < job_size() && peer != own)
            vmi_active_send(vmi_engine_peer(vmi_ch4.engine, peer), ASK_FOR_CONTACT, &own,
                            sizeof own, (struct vmi_data){0}, NULL, NULL);
    }
}

int MPIDI_VMI_get_local_upids(MPIR_Comm *comm, int **local_upid_size, char **local_upids)
{
    struct vmi_writer own = {0}, contacts = {0};
    int error = vmi_ch4_own_contact(&own);
    if (error != MPI_SUCCESS)
        return error;
    ask_for_contacts(comm);
    int *sizes = vmi_allocate_zeroed((size_t) comm->local_size, sizeof *sizes);
    for (int rank = 0; rank < comm->local_size; rank++) {
        uint32_t peer = member(comm, rank, false);
        size_t before = contacts.size;
        struct vmi_note note;
        if (peer >= job_size())
            vmi_links_guest_contact(links(), peer, &contacts);
        else if (peer == vmi_ch4.job->roster.rank)
            vmi_write_raw(&contacts, own.bytes, own.size);
        else if (vmi_ch4_note_receive(VMI_NOTE_CONTACT, (int) peer, VMI_NEVER, &note))
            vmi_write_raw(&contacts, note.bytes, note.size);
        sizes[rank] = (int) (contacts.size - before);
    }
    vmi_writer_free(&own);
    *local_upid_size = sizes;
    *local_upids = (char *) contacts.bytes;
    return MPI_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPICH declares it */
int MPIDI_VMI_upids_to_gpids(int size, int *remote_upid_size, char *remote_upids,
                             uint64_t *remote_gpids)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < size && error == MPI_SUCCESS; remote_upids += remote_upid_size[i++])
        error = vmi_ch4_id_of_contact(vmi_reader_of(remote_upids, (size_t) remote_upid_size[i]),
                                      &remote_gpids[i]);
    return error;
}

int vmi_ch4_process_id(MPIR_Comm *comm, int rank, uint64_t *id, bool is_remote)
{
    return MPID_Comm_get_lpid(comm, rank, id, is_remote);
}

static void add_to_party(struct party *party, uint32_t peer)
{
    if (peer < job_size())
        return;
    party->peers[party->count++] = peer;
    if (guests.party_counts[peer - job_size()]++ == 0)
        vmi_links_depend_on_guest(links(), peer, true);
}

int MPIDI_VMI_mpi_comm_commit_post_hook(MPIR_Comm *comm)
{
    if (guests.count == 0)
        return MPI_SUCCESS;
    int remote_size = comm->comm_kind == MPIR_COMM_KIND__INTERCOMM ? comm->remote_size : 0;
    struct party *party =
        vmi_allocate(sizeof *party + (size_t) (comm->local_size + remote_size) * sizeof(uint32_t));
    *party = (struct party){.next = guests.parties, .comm = comm};
    for (int rank = 0; rank < comm->local_size; rank++)
        add_to_party(party, member(comm, rank, false));
    for (int rank = 0; rank < remote_size; rank++)
        add_to_party(party, member(comm, rank, true));
    if (party->count > 0)
        guests.parties = party;
    else
        free(party);
    return MPI_SUCCESS;
}

void vmi_ch4_guests_on_comm_free(const MPIR_Comm *comm)
{
    struct party **place = &guests.parties;
    while (*place && (*place)->comm != comm)
        place = &(*place)->next;
    struct party *party = *place;
    if (!party)
        return;
    *place = party->next;
    for (size_t i = 0; i < party->count; i++)
        if (--guests.party_counts[party->peers[i] - job_size()] == 0)
            vmi_links_depend_on_guest(links(), party->peers[i], false);
    free(party);
}

void vmi_ch4_guests_start(void)
{
    memset(&guests, 0, sizeof guests);
    guests.patience = vmi_ch4.config.link_timeout * VMI_SECOND;
    MPIDIG_am_reg_cb(ASK_FOR_CONTACT, NULL, on_asked);
}

void vmi_ch4_guests_expect_absentee(void)
{
    guests.patience = 2 * VMI_SECOND;
}

void vmi_ch4_guests_stop(void)
{
    uint64_t deadline = vmi_clock_now() + guests.patience;
    for (MPIDI_VMI_wait_t wait = {{0}};
         guests.count > 0 && !vmi_links_flushed(links()) && vmi_clock_now() < deadline;)
        vmi_ch4_wait_step(&wait);
    while (guests.parties)
        vmi_ch4_guests_on_comm_free(guests.parties->comm);
    free(guests.party_counts);
}
