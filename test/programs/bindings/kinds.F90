! The datatype for a precision or a range matches the kind that the compiler selects for it.
#include "binding.fh"
#define SUM_IN_PLACE(declaration, value, create) \
  block; \
    declaration :: number(2); \
    number = value; \
    call create; \
    call MPI_Allreduce(MPI_IN_PLACE, number, 2, datatype, MPI_SUM, MPI_COMM_WORLD, error); \
    CHECK(all(number == 2 * (value))); \
  end block
#define REALS(digits) \
  SUM_IN_PLACE(real(selected_real_kind(digits)), NEXT_TO_ONE(digits), \
               MPI_Type_create_f90_real(digits, MPI_UNDEFINED, datatype, error)); \
  SUM_IN_PLACE(complex(selected_real_kind(digits)), NEXT_TO_ONE(digits) * (1, -1), \
               MPI_Type_create_f90_complex(digits, MPI_UNDEFINED, datatype, error))
#define NEXT_TO_ONE(digits) nearest(real(1, selected_real_kind(digits)), 1.0)
#define INTEGERS(digits) \
  SUM_IN_PLACE(integer(selected_int_kind(digits)), -4 * int(10, selected_int_kind(digits))**(digits - 1), \
               MPI_Type_create_f90_integer(digits, datatype, error))

program kinds
  use checks
  implicit none
  HANDLE(MPI_Datatype) :: datatype
  call start()
  CHECK(ranks == 2)
  INTEGERS(2)
  INTEGERS(4)
  INTEGERS(9)
  INTEGERS(18)
  REALS(6)
  REALS(15)
  REALS(18)
  REALS(33)
  call finish()
end program
